/* Calls the model in mlp.mlir, which mxq-compile has turned into mlp.o and mlp.h. */

#include "mlp.h"

#include <stdio.h>
#include <string.h>

enum { kRows = 2 };

int main(void) {
  /* Each byte holds two codes for 0.5, and each scale is 1. */
  static uint8_t codes[128][32], scales[128][2];
  memset(codes, 0x11, sizeof(codes));
  memset(scales, 127, sizeof(scales));
  float x[kRows][64], y[kRows][4];
  for (int i = 0; i < kRows * 64; ++i)
    x[i / 64][i % 64] = i < 64 ? 1.0F : -2.0F;

  MxqContext context = {0};
  MxqPrepared up = {0};
  MxqStatus status = mlp_forward_prepare_1(&context, *codes, *scales, &up);
  if (status == MxqStatusOk)
    status = mlp_forward(&context, *x, kRows, &up, *y, kRows);
  mlp_release(&up);
  if (status != MxqStatusOk)
    fprintf(stderr, "%s\n", context.error);
  else
    printf("%.0f %.0f\n", y[0][0], y[1][0]);
  return status;
}
