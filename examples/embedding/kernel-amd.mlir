// Another compiler's own kernel: y = x * transpose(w), for MXFP4 weights, on one wave of gfx950.
// It does its own indexing, and uses mxq only to decode and to multiply.

!codes = memref<16x32xi32>
!scales = memref<16x8xi8>
!x = memref<16x256xbf16>
!y = memref<16x16xf32>

module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @matmul(%codes: !codes, %scales: !scales, %x: !x, %y: !y) kernel {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c4 = arith.constant 4 : index
      %c8 = arith.constant 8 : index
      %c16 = arith.constant 16 : index
      %zeros = arith.constant dense<0.0> : vector<4xf32>
      // A lane has one row of weights, one row of x, and eight elements of each block.
      %lane = gpu.thread_id x
      %row = arith.remui %lane, %c16 : index
      %slice = arith.divui %lane, %c16 : index

      %result = scf.for %block = %c0 to %c8 step %c1 iter_args(%acc = %zeros) -> vector<4xf32> {
        %first = arith.muli %block, %c4 : index
        %word = arith.addi %first, %slice : index
        %k = arith.muli %word, %c8 : index

        %scale_code = memref.load %scales[%row, %block] : !scales
        %scale_codes = vector.broadcast %scale_code : i8 to vector<4xi8>
        %s = mxq.decode_scales <mxfp4> %scale_codes : vector<4xi8> -> vector<4xf32>
        %s0 = vector.extract %s[0] : f32 from vector<4xf32>

        %packed = vector.load %codes[%row, %word] : !codes, vector<1xi32>
        %values = mxq.decode_packed <mxfp4> %packed scale %s0 : vector<1xi32> -> vector<8xbf16>
        %a = vector.bitcast %values : vector<8xbf16> to vector<4xi32>
        %activations = vector.load %x[%row, %k] : !x, vector<8xbf16>
        %b = vector.bitcast %activations : vector<8xbf16> to vector<4xi32>
        %sum = mxq.mma <instruction = mfma_k32> %a, %b, %acc
            : vector<4xi32>, vector<4xi32>, vector<4xf32>
        scf.yield %sum : vector<4xf32>
      }

      %n = arith.muli %slice, %c4 : index
      vector.store %result, %y[%row, %n] : !y, vector<4xf32>
      gpu.return
    }
  }

  func.func @main(%codes: !codes, %scales: !scales, %x: !x, %y: !y) {
    %c1 = arith.constant 1 : index
    %c64 = arith.constant 64 : index
    gpu.launch_func @kernels::@matmul blocks in (%c1, %c1, %c1) threads in (%c64, %c1, %c1)
        args(%codes : !codes, %scales : !scales, %x : !x, %y : !y)
    return
  }
}
