//===- FragmentLayoutTest.cpp ---------------------------------------------===//

#include "Nvidia.h"
#include "mxq/Target/GpuTarget.h"

#include <gtest/gtest.h>

using namespace mxq;
using enum FragmentLayout::Source;
using enum IndexFactor::Axis;

TEST(FragmentLayout, PrintsItsFactors) {
  EXPECT_EQ(MmaAtom::get(MmaInstruction::MmaSync).accumulatorLayout.str(),
            "lane[4:c2, 8:r1] register[2:c1, 2:r8]");
}

TEST(FragmentLayout, OverlapsAndGapsAreNotBijective) {
  FragmentLayout layout{{{Lane, 4, Row, 1}, {Register, 2, Row, 4}}};
  EXPECT_TRUE(layout.isBijective());
  for (int64_t stride : {2, 8}) {
    layout.factors.back().stride = stride;
    EXPECT_FALSE(layout.isBijective());
  }
}

TEST(FragmentLayout, EveryAtomCoversItsTileWithOneWarp) {
  for (const GpuTarget &target : GpuTarget::getAll())
    for (MmaInstruction instruction :
         {target.bf16Mma, target.scaledMma.value_or(target.bf16Mma)}) {
      const MmaAtom &atom = MmaAtom::get(instruction);
      SCOPED_TRACE(atom.name.str());
      EXPECT_EQ(atom.getWarpSize(), target.getWarpSize());
      EXPECT_EQ(atom.accumulatorLayout.getSize(Lane), target.getWarpSize());
      EXPECT_EQ(atom.operandLayout.getExtent(Column), MmaAtom::kSliceCount);
      EXPECT_EQ(atom.accumulatorLayout.getExtent(Row), 16);
      EXPECT_TRUE(atom.operandLayout.isBijective());
      EXPECT_TRUE(atom.accumulatorLayout.isBijective());
      EXPECT_TRUE(atom.byteCodeLayout.isBijective());
    }
}

TEST(FragmentLayout, MmaSyncAccumulatorsMatchTheSimulator) {
  const MmaAtom &atom = MmaAtom::get(MmaInstruction::MmaSync);
  for (int64_t lane = 0; lane < 32; ++lane)
    for (int64_t reg = 0; reg < 4; ++reg) {
      auto [row, column] = simulator::getCoordinatesInC(lane, reg);
      auto actual = atom.accumulatorLayout.map(lane, reg);
      EXPECT_EQ(actual.row, row);
      EXPECT_EQ(actual.column, column);
    }
}
