//===- Roofline.cpp - Peak memory bandwidth and int8 throughput -----------===//

#include "mxq/Runtime/ThreadPool.h"

#include <cstdint>

using namespace mxq::runtime;

using CacheLine = int32_t __attribute__((vector_size(64)));

template <typename Body>
static void runOnThreads(int threads, Body body) {
  setNumThreads(threads);
  (void)parallelFor(
      [](void *context, int64_t i) { (*static_cast<Body *>(context))(i); },
      &body, threads);
}

template <int Streams>
static void readLines(const CacheLine *lines, int64_t count) {
  constexpr int kLinesAhead = 32;
  int64_t lineCount = count / Streams;
  CacheLine sum = {};
  for (int64_t i = 0; i < lineCount; ++i) {
    for (int stream = 0; stream < Streams; ++stream) {
      const CacheLine *line = lines + stream * lineCount + i;
      __builtin_prefetch(line + kLinesAhead);
      sum ^= *line;
    }
  }
  [[maybe_unused]] volatile CacheLine sink = sum;
}

/// Reads aligned memory once, in 1, 2 or 4 streams for each thread.
extern "C" void readMemory(const void *data, int64_t bytes, int streams,
                           int threads) {
  int64_t lineCount = bytes / static_cast<int64_t>(sizeof(CacheLine)) / threads;
  runOnThreads(threads, [&](int64_t thread) {
    const CacheLine *lines =
        static_cast<const CacheLine *>(data) + thread * lineCount;
    if (streams == 1)
      readLines<1>(lines, lineCount);
    else if (streams == 2)
      readLines<2>(lines, lineCount);
    else
      readLines<4>(lines, lineCount);
  });
}

/// Runs only int8 dot products. Returns their operation count, which is 0
/// without AVX-512 VNNI.
extern "C" int64_t runInt8Dots([[maybe_unused]] int threads) {
#ifdef __AVX512VNNI__
  constexpr int kChains = 12;
  constexpr int64_t kRounds = 1 << 20;
  runOnThreads(threads, [](int64_t) {
    CacheLine accumulators[kChains] = {};
    CacheLine operand = CacheLine{} + 0x01020304;
    for (int64_t round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
      for (CacheLine &sum : accumulators)
        asm volatile("vpdpbusd %1, %1, %0" : "+v"(sum) : "v"(operand));
    }
  });
  return threads * kRounds * kChains * 2 *
         static_cast<int64_t>(sizeof(CacheLine));
#else
  return 0;
#endif
}
