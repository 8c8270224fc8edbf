; Where one lane's access really is, and how far apart its words are. Null after a fault.
define internal { ptr, i64 } @locate(ptr %launch, ptr %worker, ptr %shared, ptr %stacks, i32 %site, i32 %memory, i32 %lane, i64 %size, i1 %writes) alwaysinline #0 {
entry:
  %addresses = field(worker.addresses)
  %address_at = getelementptr i64, ptr %addresses, i32 %lane
  %address = load i64, ptr %address_at
  %host = inttoptr i64 %address to ptr
  %last_byte = sub i64 %size, 1
  %low_bits = and i64 %address, %last_byte
  %in_line = icmp eq i64 %low_bits, 0
  %trusted = icmp eq i32 %memory, ${TRUSTED}
  br i1 %trusted, label %found, label %untrusted
untrusted:
  br i1 %in_line, label %by_memory, label %failed
by_memory:
  switch i32 %memory, label %in_global [
    i32 ${GENERIC}, label %in_generic
    i32 ${SHARED}, label %in_shared
    i32 ${LOCAL}, label %in_stacks
  ]
in_generic:
  %from_shared = sub i64 %address, ${shared_window}
  %from_local = sub i64 %address, ${LOCAL_WINDOW}
  %is_shared = icmp ult i64 %from_shared, u0xFFFFFF
  %is_local = icmp ult i64 %from_local, u0xFFFFFF
  br i1 %is_shared, label %in_shared, label %not_shared
not_shared:
  br i1 %is_local, label %in_own_stack, label %in_global
in_shared:
  %shared_offset = phi i64 [ %address, %by_memory ], [ %from_shared, %in_generic ]
  %shared_end = add i64 %shared_offset, %size
  %shared_pointer = getelementptr i8, ptr %shared, i64 %shared_offset
  %fits_shared = icmp ule i64 %shared_end, ${shared_bytes}
  br i1 %fits_shared, label %found, label %failed
in_stacks:
  %stacks_pointer = getelementptr i8, ptr %stacks, i64 %address
  %own_offset = lshr i64 %address, 5
  %fits_stacks = icmp ult i64 %own_offset, ${stack_bytes}
  br i1 %fits_stacks, label %found, label %failed
in_own_stack:
  %word = lshr i64 %from_local, 2
  %byte = and i64 %from_local, 3
  %stack_pointer = getelementptr [32 x [4 x i8]], ptr %stacks, i64 %word, i32 %lane, i64 %byte
  %fits_stack = icmp ult i64 %from_local, ${stack_bytes}
  br i1 %fits_stack, label %found, label %failed
in_global:
  %cache = getelementptr i8, ptr %worker, i64 ${REGION_CACHE}
  %start_at = getelementptr [2 x i64], ptr %cache, i32 %site, i32 0
  %length_at = getelementptr [2 x i64], ptr %cache, i32 %site, i32 1
  %start = load i64, ptr %start_at
  %length = load i64, ptr %length_at
  %cached = call i1 @holds(i64 %start, i64 %length, i64 %address, i64 %size)
  br i1 %cached, label %found, label %search
search:
  %problem = call i32 @find_region(ptr %launch, ptr %start_at, i64 %address, i64 %size, i1 %writes)
  %no_problem = icmp eq i32 %problem, ${NONE}
  br i1 %no_problem, label %found, label %failed
found:
  %pointer = phi ptr [ %host, %entry ], [ %host, %in_global ], [ %host, %search ], [ %shared_pointer, %in_shared ], [ %stacks_pointer, %in_stacks ], [ %stack_pointer, %in_own_stack ]
  %step = phi i64 [ 4, %entry ], [ 4, %in_global ], [ 4, %search ], [ 4, %in_shared ], [ 4, %in_stacks ], [ 128, %in_own_stack ]
  %place = insertvalue { ptr, i64 } poison, ptr %pointer, 0
  %result = insertvalue { ptr, i64 } %place, i64 %step, 1
  ret { ptr, i64 } %result
failed:
  %kind = phi i32 [ ${MISALIGNED}, %untrusted ], [ %problem, %search ], [ ${OUT_OF_BOUNDS}, %in_shared ], [ ${OUT_OF_BOUNDS}, %in_stacks ], [ ${OUT_OF_BOUNDS}, %in_own_stack ]
  call void @fault(ptr %launch, ptr %worker, i32 %kind, i32 %site, i32 %lane, i64 %address)
  ret { ptr, i64 } zeroinitializer
}

define internal i1 @holds(i64 %start, i64 %length, i64 %address, i64 %size) alwaysinline #0 {
  %offset = sub i64 %address, %start
  %last_byte = sub i64 %size, 1
  %room = call i64 @llvm.usub.sat.i64(i64 %length, i64 %last_byte)
  %inside = icmp ult i64 %offset, %room
  ret i1 %inside
}

; Puts the region that holds the access into a site's cache, or gives the kind of fault.
define internal i32 @find_region(ptr %launch, ptr %cache, i64 %address, i64 %size, i1 %writes) noinline #0 {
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

; A load or store, a lane at a time, through the worker's `data`. False after a fault.
define internal i1 @transfer(ptr %launch, ptr %worker, ptr %shared, ptr %stacks, i32 %site, i32 %memory, i32 %lanes, i64 %size, i1 %writes) noinline #0 {
entry:
  %data = field(worker.data)
  br label %pick
pick:
  %left = phi i32 [ %lanes, %entry ], [ %rest, %next ]
  %none = icmp eq i32 %left, 0
  br i1 %none, label %done, label %find
find:
  %lane = call i32 @llvm.cttz.i32(i32 %left, i1 true)
  %place = call { ptr, i64 } @locate(ptr %launch, ptr %worker, ptr %shared, ptr %stacks, i32 %site, i32 %memory, i32 %lane, i64 %size, i1 %writes)
  %cell = extractvalue { ptr, i64 } %place, 0
  %faulted = icmp eq ptr %cell, null
  br i1 %faulted, label %done, label %move
move:
  %step = extractvalue { ptr, i64 } %place, 1
  %wide_lane = zext i32 %lane to i64
  %offset = mul i64 %wide_lane, %size
  %mine = getelementptr i8, ptr %data, i64 %offset
  %from = select i1 %writes, ptr %mine, ptr %cell
  %to = select i1 %writes, ptr %cell, ptr %mine
  %whole = icmp eq i64 %step, 4
  %word_size = call i64 @llvm.umin.i64(i64 %size, i64 4)
  %piece = select i1 %whole, i64 %size, i64 %word_size
  %from_step = select i1 %writes, i64 4, i64 %step
  %to_step = select i1 %writes, i64 %step, i64 4
  br label %copy
copy:
  %source = phi ptr [ %from, %move ], [ %next_source, %copy ]
  %target = phi ptr [ %to, %move ], [ %next_target, %copy ]
  %copied = phi i64 [ 0, %move ], [ %now_copied, %copy ]
  call void @copy(ptr %target, ptr %source, i64 %piece)
  %next_source = getelementptr i8, ptr %source, i64 %from_step
  %next_target = getelementptr i8, ptr %target, i64 %to_step
  %now_copied = add i64 %copied, %piece
  %more = icmp ult i64 %now_copied, %size
  br i1 %more, label %copy, label %next
next:
  %below = sub i32 %left, 1
  %rest = and i32 %left, %below
  br label %pick
done:
  ret i1 %none
}

; In one move, so that another thread never sees half of it.
define internal void @copy(ptr %to, ptr %from, i64 %size) alwaysinline #0 {
entry:
  switch i64 %size, label %four [ i64 1, label %one  i64 2, label %two  i64 8, label %eight  i64 16, label %sixteen ]
one:
  call void @llvm.memcpy.inline.p0.p0.i64(ptr %to, ptr %from, i64 1, i1 false)
  ret void
two:
  call void @llvm.memcpy.inline.p0.p0.i64(ptr %to, ptr %from, i64 2, i1 false)
  ret void
four:
  call void @llvm.memcpy.inline.p0.p0.i64(ptr %to, ptr %from, i64 4, i1 false)
  ret void
eight:
  call void @llvm.memcpy.inline.p0.p0.i64(ptr %to, ptr %from, i64 8, i1 false)
  ret void
sixteen:
  %bytes = load <2 x i64>, ptr %from, align 1
  store <2 x i64> %bytes, ptr %to, align 1
  ret void
}
