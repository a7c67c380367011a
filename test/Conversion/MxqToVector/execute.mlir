// Runs the examples of the ops' documentation. The lowering for x86-64 has no intrinsics, so it
// runs on any host.
// RUN: mxq-opt %s --convert-mxq-to-vector=target=x86-64 \
// RUN:   | mlir-opt --convert-vector-to-scf --convert-scf-to-cf --convert-vector-to-llvm \
// RUN:       --convert-to-llvm --reconcile-unrealized-casts \
// RUN:   | mlir-runner --entry-point-result=void --shared-libs=%runner_utils | FileCheck %s

func.func @main() {
  // CHECK: ( 1, 12, -1, 0 )
  %codes = arith.constant dense<[1, 7, 0xF9, 0]> : vector<4xi32>
  %elements = mxq.vector_decode "e2m1" %codes {prescale = 2.0 : f32} : vector<4xi32> to vector<4xf32>
  vector.print %elements : vector<4xf32>

  // CHECK-NEXT: ( 0.5, 1, 8, nan )
  %scale_codes = arith.constant dense<[126, 127, 130, 255]> : vector<4xi32>
  %scales = mxq.vector_decode "e8m0" %scale_codes : vector<4xi32> to vector<4xf32>
  vector.print %scales : vector<4xf32>

  // CHECK-NEXT: ( 0, 2, 14, 7 )
  %values = arith.constant dense<[0.25, 0.75, -5.0, 100.0]> : vector<4xf32>
  %encoded = mxq.vector_encode "e2m1" %values : vector<4xf32> to vector<4xi32>
  %low_bytes = arith.trunci %encoded : vector<4xi32> to vector<4xi8>
  vector.print %low_bytes : vector<4xi8>

  // The codes are 0, 3, 5 and 2, and the table has four entries.
  // CHECK-NEXT: ( 10, 40, 20, 30 )
  %word = arith.constant dense<0x2530> : vector<1xi32>
  %unpacked = mxq.vector_unpack %word bits 4 : vector<1xi32>
  %indices = vector.bitcast %unpacked : vector<1xi32> to vector<4xi8>
  %entries = mxq.vector_lookup %indices, dense<[10, 20, 30, 40]> : vector<4xi8>
      : vector<4xi8> to vector<4xi8>
  vector.print %entries : vector<4xi8>
  return
}
