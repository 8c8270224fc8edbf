; Without clusters, each block is scheduled alone.
define internal void @place_cluster(ptr %launch, ptr %worker, i64 %number) alwaysinline #0 {
  %indices = call <3 x i32> @first_block(ptr %launch, i64 %number)
  call void @place_block(ptr %worker, <3 x i32> %indices)
  ret void
}

define internal i32 @run_cluster(ptr %launch, ptr %worker, i1 %resuming) alwaysinline #0 {
  %outcome = call i32 @run_block(ptr %launch, ptr %worker, i1 %resuming)
  ret i32 %outcome
}
