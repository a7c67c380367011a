//===- CallingConventionTest.cpp - How values are flattened ---------------===//

#include "mxq/Format/CallingConvention.h"

#include <gtest/gtest.h>

using namespace mxq;

static std::string formatFields(llvm::ArrayRef<AbiField> fields) {
  constexpr const char *kKindNames[] = {"scalar", "buffer", "size", "prepared"};
  std::string text;
  for (const AbiField &field : fields)
    text += (text.empty() ? "" : " ") +
            std::string(kKindNames[static_cast<size_t>(field.kind)]) +
            std::to_string(field.index);
  return text;
}

static Parameter makeTensorParameter(Layout layout) {
  return {TensorSpec{llvm::cantFail(Format::parse("nvfp4")),
                     {kDynamic, kDynamic, kDynamic},
                     0,
                     layout},
          Parameter::Kind::Tensor};
}

TEST(CallingConvention, OnlyPaddedSizesFollowDecomposedParts) {
  EXPECT_EQ(formatFields(makeTensorParameter({}).getDecomposedFields()),
            "buffer0 buffer1 buffer2 size2");
  EXPECT_EQ(formatFields(makeTensorParameter({32}).getDecomposedFields()),
            "buffer0 buffer1 buffer2 size1 size2");
}

TEST(CallingConvention, CPassesEveryDynamicSize) {
  EXPECT_EQ(
      formatFields(makeTensorParameter({}).getCFields(/*isResult=*/false)),
      "buffer0 buffer1 buffer2 size0 size1 size2");
  Parameter array(ArrayType{DType::F32, {4, kDynamic}},
                  Parameter::Kind::Tensor);
  EXPECT_EQ(formatFields(array.getCFields(/*isResult=*/true)), "buffer0 size1");
}

TEST(CallingConvention, CPassesPackedWeightsAsOnePointer) {
  EXPECT_EQ(
      formatFields(makeTensorParameter({32}).getCFields(/*isResult=*/false)),
      "prepared0");
}

TEST(CallingConvention, CReturnsScalarsThroughPointers) {
  Parameter scalar(ArrayType{DType::I32, {}}, Parameter::Kind::Scalar);
  EXPECT_EQ(formatFields(scalar.getCFields(/*isResult=*/false)), "scalar0");
  EXPECT_EQ(formatFields(scalar.getCFields(/*isResult=*/true)), "buffer0");
}
