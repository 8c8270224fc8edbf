define internal i1 @holds(i64 %start, i64 %length, i64 %address, i64 %size) alwaysinline #0 {
  %offset = sub i64 %address, %start
  %last_byte = sub i64 %size, 1
  %room = call i64 @llvm.usub.sat.i64(i64 %length, i64 %last_byte)
  %inside = icmp ult i64 %offset, %room
  ret i1 %inside
}

; Puts the region that holds the access into a site's cache, or gives the kind of fault.
define internal preserve_mostcc i32 @find_region(ptr %launch, ptr %cache, i64 %address, i64 %size, i1 %writes) noinline #0 {
entry:
  %regions_at = field(launch.regions)
  %count_at = field(launch.region_count)
  %regions = load ptr, ptr %regions_at
  %count = load i64, ptr %count_at
  br label %pick
pick:
  %number = phi i64 [ 0, %entry ], [ %following, %try ]
  %problem = phi i32 [ ${OUT_OF_BOUNDS}, %entry ], [ %now_problem, %try ]
  %more = icmp ult i64 %number, %count
  br i1 %more, label %try, label %missing
try:
  %region = getelementptr [${REGION_BYTES} x i8], ptr %regions, i64 %number
  %length_at = field(region.size)
  %writable_at = field(region.writable)
  %start = load i64, ptr %region
  %length = load i64, ptr %length_at
  %writable = load i64, ptr %writable_at
  %inside = call i1 @holds(i64 %start, i64 %length, i64 %address, i64 %size)
  %needed = zext i1 %writes to i64
  %allowed = icmp uge i64 %writable, %needed
  %good = and i1 %inside, %allowed
  %now_problem = select i1 %inside, i32 ${READ_ONLY}, i32 %problem
  %following = add i64 %number, 1
  br i1 %good, label %found, label %pick
found:
  %extent = load <2 x i64>, ptr %region, align 8
  store <2 x i64> %extent, ptr %cache, align 8
  ret i32 ${NONE}
missing:
  ret i32 %problem
}
