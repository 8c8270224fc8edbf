  ; The moves of scattered.ll for a load of one element, where the CPU has a fast gather.
  %wide_indices = ${extend} <32 x ${index}> %all to <32 x i64>
  %pointer = inttoptr i64 %origin to ptr  ; null, if the indices are whole addresses
  %cells = getelementptr [${scale} x i8], ptr %pointer, <32 x i64> %wide_indices
  %mask = bitcast i32 %lanes to <32 x i1>
  %gathered = call <32 x ${type}> @llvm.masked.gather(<32 x ptr> %cells, <32 x i1> %mask, <32 x ${type}> zeroinitializer)
  store <32 x ${type}> %gathered, ptr %items, align 32
  br label %done
