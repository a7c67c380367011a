//===- Traffic.h - Counts sectors and bank conflicts ------------*- C++ -*-===//

#ifndef MXQ_LIB_SIMULATOR_TRAFFIC_H
#define MXQ_LIB_SIMULATOR_TRAFFIC_H

#include "Memory.h"
#include "mxq/Simulator/Simulator.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/MapVector.h"

namespace mxq::simulator {

/// Threads run one at a time, so a warp's request is pieced together: it is the
/// n-th time since the last barrier that each lane ran one instruction.
class Traffic {
public:
  explicit Traffic(const GpuTarget &target) : target(target) {}

  /// `buffer` is null for shared memory.
  void record(const void *site, unsigned thread, const Buffer *buffer,
              const char *pointer, size_t bytes, bool isWrite);
  void recordBulk(const Buffer &buffer, const char *pointer, size_t bytes);
  /// Counts the requests so far. Lanes must be level, as at a barrier.
  void flush();
  void addTo(Counters &counters) const;

private:
  struct Access {
    unsigned lane;
    uintptr_t address;
  };
  struct Request {
    const Buffer *buffer;
    size_t bytes;
    bool isWrite;
    llvm::SmallVector<Access, 32> accesses;
  };

  unsigned findPass(unsigned lane, size_t words) const;
  void countBanks(const Request &request);
  void countSectors(const Request &request);
  void countLoad(const Buffer &buffer, int64_t sectors, int64_t bytes,
                 int64_t width);

  const GpuTarget &target;
  /// By instruction and kind of memory, then by thread or by warp and round.
  using Stream = std::pair<const void *, unsigned>;
  llvm::DenseMap<std::pair<Stream, unsigned>, unsigned> turns;
  llvm::MapVector<std::tuple<Stream, unsigned, unsigned>, Request> requests;
  llvm::MapVector<const Buffer *, BufferLoads> loads;
  Counters totals;
};

} // namespace mxq::simulator

#endif // MXQ_LIB_SIMULATOR_TRAFFIC_H
