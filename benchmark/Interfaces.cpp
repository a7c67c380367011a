//===- Interfaces.cpp - Times the operators as C calls them ---------------===//
//
// Prints a line of times through the C interface, and one through a library
// that breadth.py has compiled, in the order of its operators.
//
//===----------------------------------------------------------------------===//

#include "mxq-c/mxq.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <random>
#include <string>
#include <vector>

static void require(MxqStatus status) {
  if (status == MxqStatusOk)
    return;
  std::fprintf(stderr, "status %d: %s\n", status, mxqGetLastError());
  std::exit(1);
}

/// Prints the median of the seconds that `call` takes.
template <typename Call>
static void measure(Call call) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  require(call());
  auto end = Clock::now() + std::chrono::milliseconds(200);
  while (times.size() < 5 || Clock::now() < end) {
    auto start = Clock::now();
    require(call());
    times.push_back(
        std::chrono::duration<double>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  std::printf("%g ", times[times.size() / 2]);
}

template <typename... Pointers>
static auto bind(void *library, const std::string &name,
                 Pointers *...pointers) {
  auto *function = reinterpret_cast<MxqStatus (*)(MxqContext *, Pointers *...)>(
      dlsym(library, ("ops_" + name).c_str()));
  return [=] { return function(nullptr, pointers...); };
}

int main(int argc, char **argv) {
  if (argc != 5)
    return std::fputs("usage: mxq-interfaces LIBRARY M N K\n", stderr), 1;
  void *library = dlopen(argv[1], RTLD_NOW);
  int64_t m = std::stoll(argv[2]);
  int64_t n = std::stoll(argv[3]);
  int64_t k = std::stoll(argv[4]);
  require(mxqSetNumThreads(1));

  std::minstd_rand engine;
  std::vector<float> floats(std::max(m, n) * k);
  for (float &value : floats)
    value = static_cast<float>(engine() % 2001) / 1000 - 1;
  std::vector<int64_t> rows(m);
  for (int64_t i = 0; i < m; ++i)
    rows[i] = i;
  MxqArray weights{MxqDTypeF32, {2, {n, k}}, floats.data(), MXQ_HOST, nullptr};
  MxqArray indices{MxqDTypeI64, {1, {m}}, rows.data(), MXQ_HOST, nullptr};
  MxqValue x{nullptr, weights};
  x.array.shape.sizes[0] = m;

  // Each result is a new array, as in Python.
  MxqValue w{};
  MxqArray y{};
  auto quantize = [&] {
    mxqTensorDestroy(w.tensor);
    return mxqQuantize(&weights, "mxfp4", nullptr, 0, nullptr, nullptr,
                       &w.tensor);
  };
  auto drop = [&](MxqStatus status) {
    mxqRelease(y.owner);
    return status;
  };
  measure(quantize);
  measure([&] { return drop(mxqDequantize(w.tensor, {}, &y)); });
  measure([&] { return drop(mxqGather(w.tensor, &indices, {}, &y)); });
  for (const char *format : {"q8", static_cast<const char *>(nullptr)})
    measure([&] {
      return drop(mxqMatmul(&x, &w, {nullptr, nullptr, format, false}, {}, &y));
    });
  std::puts("");

  std::vector<uint8_t> codes(n * k);
  std::vector<uint8_t> scales(n * k);
  std::vector<float> out(std::max(m, n) * std::max(m, k));
  measure(
      bind(library, "quantize", floats.data(), codes.data(), scales.data()));
  measure(bind(library, "dequantize", codes.data(), scales.data(), out.data()));
  measure(bind(library, "gather", codes.data(), scales.data(), rows.data(),
               out.data()));
  for (std::string name : {"matmul_q8", "matmul_f32"}) {
    MxqPrepared prepared;
    require(bind(library, name + "_prepare_1", codes.data(), scales.data(),
                 &prepared)());
    measure(bind(library, name, floats.data(), &prepared, out.data()));
  }
}
