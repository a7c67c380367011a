/* Quantizes and multiplies through the C interface, which compiles its kernels. */

#include "mxq-c/mxq.h"

#include <stdio.h>

int main(void) {
  float weights[2] = {3, 4}, x[2] = {1, 2}, y = 0;
  MxqArray w = {MxqDTypeF32, {2, {1, 2}}, weights, MXQ_HOST, NULL};
  MxqArray out = {MxqDTypeF32, {2, {1, 1}}, &y, MXQ_HOST, NULL};
  MxqValue lhs = {NULL, {MxqDTypeF32, {2, {1, 2}}, x, MXQ_HOST, NULL}};
  MxqValue rhs = {0};

  MxqStatus status = mxqQuantize(&w, "mxfp4", NULL, 0, NULL, NULL, &rhs.tensor);
  if (status == MxqStatusOk)
    status = mxqMatmul(&lhs, &rhs, (MxqMatmulOptions){0},
                       (MxqDestination){MxqDTypeF32, &out, NULL}, &out);
  mxqTensorDestroy(rhs.tensor);
  if (status != MxqStatusOk)
    fprintf(stderr, "%s\n", mxqGetLastError());
  else
    printf("%g\n", y);
  return status;
}
