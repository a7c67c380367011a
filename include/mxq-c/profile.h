/*===- profile.h - How far quantized values are from floats -------*- C -*-===*/

#ifndef MXQ_C_PROFILE_H
#define MXQ_C_PROFILE_H

#include <stdint.h>

/// A window is this many values of a row.
#define MXQ_WINDOW 32
/// A window's relative L2 error, as an f32, is counted without its lower 14
/// bits. The last bin also has every error above 1.
#define MXQ_ERROR_SHIFT 14
#define MXQ_ERROR_BINS ((0x3F800000 >> MXQ_ERROR_SHIFT) + 1)

typedef struct MxqErrorProfile {
  /// Of the errors, and of the floats. Not finite if a float is not.
  double errorSquares;
  double squares;
  /// The largest error of a window.
  double worst;
  int64_t blocks;
  /// Blocks with a float beyond the largest value that their scale allows.
  int64_t clipped;
  /// Blocks that were not all zeros, and are now.
  int64_t underflowed;
  /// Windows of zeros are left out.
  int64_t windows[MXQ_ERROR_BINS];
} MxqErrorProfile;

#endif // MXQ_C_PROFILE_H
