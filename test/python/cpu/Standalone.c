/* Runs a compiled `run(memref<?xf32>)` with the least of a runtime, and prints the bytes. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

void run(float *, float *, int64_t, int64_t, int64_t);

void mxq_parallel_for(void (*task)(void *, int64_t), void *captures, int64_t count) {
  for (int64_t index = 0; index < count; ++index)
    task(captures, index);
}

void mxq_fail(const char *message) {
  fputs(message, stderr);
  exit(1);
}

void *_mlir_memref_to_llvm_alloc(size_t size) { return malloc(size); }
void _mlir_memref_to_llvm_free(void *block) { free(block); }

int main(int argc, char **argv) {
  int64_t count = atol(argv[argc - 1]);
  float *values = calloc(count, sizeof(float));
  run(values, values, 0, count, 1);
  return fwrite(values, sizeof(float), count, stdout) != (size_t)count;
}
