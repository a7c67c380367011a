//===- Passes.td - Conversions out of the dialect ----------*- tablegen -*-===//

#ifndef MXQ_CONVERSION_PASSES_TD
#define MXQ_CONVERSION_PASSES_TD

include "mxq/Conversion/ExpandMath/ExpandMath.td"
include "mxq/Conversion/ExpandUpstream/ExpandUpstream.td"
include "mxq/Conversion/MxqToGPU/MxqToGPU.td"
include "mxq/Conversion/MxqToLinalg/MxqToLinalg.td"
include "mxq/Conversion/MxqToNVVM/MxqToNVVM.td"
include "mxq/Conversion/MxqToROCDL/MxqToROCDL.td"
include "mxq/Conversion/MxqToRuntime/MxqToRuntime.td"
include "mxq/Conversion/MxqToUpstream/MxqToUpstream.td"
include "mxq/Conversion/MxqToVector/MxqToVector.td"

#endif // MXQ_CONVERSION_PASSES_TD
