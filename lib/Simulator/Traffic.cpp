//===- Traffic.cpp - Counts sectors and bank conflicts --------------------===//

#include "Traffic.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallSet.h"

using namespace llvm;
using namespace mxq::simulator;

static constexpr size_t kSectorBytes = 32;

void Traffic::record(const void *site, unsigned thread, const Buffer *buffer,
                     const char *pointer, size_t bytes, bool isWrite) {
  Stream stream(site, !buffer);
  Request &request = requests[{stream, thread / target.getWarpSize(),
                               turns[{stream, thread}]++}];
  request.buffer = buffer;
  request.bytes = bytes;
  request.isWrite = isWrite;
  request.accesses.push_back(
      {static_cast<unsigned>(thread % target.getWarpSize()),
       reinterpret_cast<uintptr_t>(pointer)});
}

/// A pass serves as many lanes as could fill the banks. They are adjacent, but
/// for the widest accesses on gfx9.
unsigned Traffic::findPass(unsigned lane, size_t words) const {
  if (target.family != GpuTarget::Family::Gfx9 || words != 4)
    return lane * words / target.bankCount;
  auto bit = [&](int position) { return lane >> position & 1; };
  if (target.bankCount == 64)
    return 2 * bit(5) + (bit(2) ^ bit(3) ^ bit(4));
  return 4 * bit(5) + 2 * bit(3) + (bit(2) ^ bit(4));
}

/// Each bank gives one word in a pass.
void Traffic::countBanks(const Request &request) {
  size_t words = divideCeil(request.bytes, 4);
  SmallDenseMap<std::pair<unsigned, unsigned>, SmallSet<uintptr_t, 2>, 256>
      banks;
  SmallDenseMap<unsigned, size_t> deepest;
  for (const Access &access : request.accesses) {
    unsigned pass = findPass(access.lane, words);
    for (uintptr_t word : seq(access.address / 4, access.address / 4 + words)) {
      auto &bank = banks[{pass, word % target.bankCount}];
      bank.insert(word);
      deepest[pass] = std::max(deepest[pass], bank.size());
    }
  }
  ++totals.sharedRequests;
  for (size_t sizeK : make_second_range(deepest))
    totals.bankConflicts += static_cast<int64_t>(sizeK) - 1;
}

void Traffic::countSectors(const Request &request) {

  SmallSet<uintptr_t, 32> sectors;
  for (const Access &access : request.accesses)
    sectors.insert(access.address / kSectorBytes);
  auto count = static_cast<int64_t>(sectors.size());
  if (request.isWrite) {
    totals.storedSectors += count;
    return;
  }
  auto bytes = static_cast<int64_t>(request.bytes);
  countLoad(*request.buffer, count, bytes * llvm::size(request.accesses),
            bytes);
}

void Traffic::recordBulk(const Buffer &buffer, const char *pointer,
                         size_t bytes) {
  auto start = reinterpret_cast<uintptr_t>(pointer);
  countLoad(buffer,
            divideCeil(start + bytes, kSectorBytes) - start / kSectorBytes,
            bytes, /*width=*/16);
}

void Traffic::countLoad(const Buffer &buffer, int64_t sectors, int64_t bytes,
                        int64_t width) {
  BufferLoads &own = loads[&buffer];
  own.bufferBytes = static_cast<int64_t>(buffer.size);
  own.sectors += sectors;
  own.bytes += bytes;
  own.narrowest = own.narrowest ? std::min(own.narrowest, width) : width;
}

void Traffic::flush() {
  for (const Request &request : make_second_range(requests)) {
    if (!request.buffer)
      countBanks(request);
    else
      countSectors(request);
  }
  requests.clear();
  turns.clear();
}

void Traffic::addTo(Counters &counters) const {
  counters.sharedRequests += totals.sharedRequests;
  counters.bankConflicts += totals.bankConflicts;
  counters.storedSectors += totals.storedSectors;
  append_range(counters.loads, make_second_range(loads));
}
