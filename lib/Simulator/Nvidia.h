//===- Nvidia.h - What NVIDIA's instructions do -----------------*- C++ -*-===//

#ifndef MXQ_LIB_SIMULATOR_NVIDIA_H
#define MXQ_LIB_SIMULATOR_NVIDIA_H

#include "Models.h"

namespace mxq::simulator {

/// The model of an LLVM intrinsic, if this compute capability has it.
std::optional<Model> findNvidiaModel(llvm::StringRef intrinsic, int capability);

/// The row and column of a lane's `value`-th value in each matrix of an m16n8
/// `mma.sync` that has `perRegister` operands in a register.
Coordinates getCoordinatesInA(unsigned lane, unsigned value,
                              unsigned perRegister);
Coordinates getCoordinatesInB(unsigned lane, unsigned value,
                              unsigned perRegister);
Coordinates getCoordinatesInC(unsigned lane, unsigned value);
/// The lane that holds the scales of a row, for the given thread selector.
unsigned findScaleLaneOfA(unsigned row, unsigned selector);
unsigned findScaleLaneOfB(unsigned row, unsigned selector);

} // namespace mxq::simulator

#endif // MXQ_LIB_SIMULATOR_NVIDIA_H
