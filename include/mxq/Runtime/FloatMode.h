//===- FloatMode.h - IEEE arithmetic for the length of a scope --*- C++ -*-===//

#ifndef MXQ_RUNTIME_FLOATMODE_H
#define MXQ_RUNTIME_FLOATMODE_H

#include <cfenv>

namespace mxq::runtime {

/// Sets the default floating-point mode on this thread while it lives. Results
/// depend on subnormals, and hosts such as PyTorch may have turned them off.
class DefaultFloatMode {
public:
  DefaultFloatMode() {
    fegetmode(&saved);
    fesetmode(FE_DFL_MODE);
  }
  ~DefaultFloatMode() { fesetmode(&saved); }
  DefaultFloatMode(const DefaultFloatMode &) = delete;
  DefaultFloatMode &operator=(const DefaultFloatMode &) = delete;

private:
  femode_t saved;
};

} // namespace mxq::runtime

#endif // MXQ_RUNTIME_FLOATMODE_H
