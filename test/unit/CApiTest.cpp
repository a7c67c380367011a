//===- CApiTest.cpp - Invalid arguments of the C interface ----------------===//

#include "mxq-c/mxq.h"

#include <cstring>
#include <functional>
#include <gtest/gtest.h>
#include <string_view>

namespace {
class CApiTest : public testing::Test {
protected:
  /// Quantizes `x` after `corrupt` changed it.
  MxqStatus quantize(const std::function<void(MxqArray &)> &corrupt) {
    MxqArray x{MxqDTypeF32, {2, {2, 32}}, values, MXQ_HOST, nullptr};
    corrupt(x);
    return mxqQuantize(&x, "mxfp4", nullptr, 0, nullptr, nullptr, &tensor);
  }

  ~CApiTest() override { mxqTensorDestroy(tensor); }

  float values[64] = {};
  MxqTensor *tensor = nullptr;
};
} // namespace

static void expectError(MxqStatus status, std::string_view message) {
  EXPECT_EQ(status, MxqStatusBadValue) << message;
  EXPECT_TRUE(std::string_view(mxqGetLastError()).contains(message))
      << mxqGetLastError();
}

TEST_F(CApiTest, ValidatesArrays) {
  expectError(quantize([](MxqArray &x) { x.shape.rank = 100; }),
              "x has rank 100");
  expectError(quantize([](MxqArray &x) { x.shape.sizes[0] = -2; }), "-2");
  expectError(quantize([](MxqArray &x) { x.data = nullptr; }),
              "its data is null");
  // C may store any int in an enum, and C++ may not.
  expectError(quantize([](MxqArray &x) {
                int dtype = 99;
                std::memcpy(&x.dtype, &dtype, sizeof dtype);
              }),
              "x has dtype 99");
  EXPECT_EQ(tensor, nullptr);
  EXPECT_EQ(quantize([](MxqArray &) {}), MxqStatusOk);
}

TEST_F(CApiTest, ValidatesTensorsAndParts) {
  ASSERT_EQ(quantize([](MxqArray &) {}), MxqStatusOk);
  MxqArray result;
  expectError(mxqTensorGetPart(tensor, MxqPart(MxqPartTensorScale + 1), nullptr,
                               &result),
              "part is 3, expected less than 3");
  expectError(mxqDequantize(nullptr, {}, &result), "tensor is null");
  expectError(mxqDequantize(tensor, {}, nullptr), "result is null");
  EXPECT_EQ(mxqTensorGetInfo(nullptr).bytes, 0U);
}

TEST_F(CApiTest, ValidatesFunctionIndices) {
  std::string_view source = "func.func @f(%x: memref<f32>) { return }";
  MxqProgram *program = nullptr;
  ASSERT_EQ(mxqCompile(source.data(), source.size(), {}, &program),
            MxqStatusOk);
  EXPECT_STREQ(mxqProgramGetFunction(program, 0).name, "f");
  EXPECT_EQ(mxqProgramGetFunction(program, 1).name, nullptr);
  EXPECT_TRUE(mxqProgramMayWrite(program, 0, 0));
  EXPECT_FALSE(mxqProgramMayWrite(program, 0, 1));
  expectError(mxqProgramCall(program, 5, nullptr, 0, nullptr, nullptr),
              "function is 5, expected less than 1");
  expectError(mxqProgramCall(program, 0, nullptr, 1, nullptr, nullptr),
              "an argument is null");
  mxqProgramDestroy(program);
}
