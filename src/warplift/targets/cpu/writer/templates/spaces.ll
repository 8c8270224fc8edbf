; Finds the memory that an address means, for native routines and for unusual accesses.

define internal i32 @cluster_size() alwaysinline #0 {
  ret i32 ${cluster_size}
}

define internal i32 @own_rank(ptr %worker) alwaysinline #0 {
  %rank_at = field(worker.rank)
  %stored = load i32, ptr %rank_at
  %rank = select i1 ${clustered}, i32 %stored, i32 0
  ret i32 %rank
}

; How many bytes of a block's shared memory there are from an offset on.
define internal i64 @shared_from(ptr %worker, i64 %start) alwaysinline #0 {
  %given_at = field(worker.shared_bytes)
  %given = load i64, ptr %given_at
  %size = call i64 @llvm.usub.sat.i64(i64 ${shared_bytes}, i64 %start)
  ret i64 %size
}

; Null if no block of the cluster has those bytes. An offset's top byte says how many blocks on they are.
define internal ptr @find_shared(ptr %worker, ptr %shared, i32 %offset, i64 %size) alwaysinline #0 {
  %distance = ashr i32 %offset, ${RANK_SHIFT}
  %own = call i32 @own_rank(ptr %worker)
  %rank = add i32 %own, %distance
  %exists = icmp ult i32 %rank, ${cluster_size}
  %low_bits = and i32 %offset, ${OFFSET_MASK}
  %start = zext i32 %low_bits to i64
  %end = call i64 @llvm.uadd.sat.i64(i64 %start, i64 %size)
  %all = call i64 @shared_from(ptr %worker, i64 0)
  %fits = icmp ule i64 %end, %all
  %good = and i1 %exists, %fits
  %place = getelementptr [${block_bytes} x i8], ptr %shared, i32 %distance, i64 %start
  %found = select i1 %good, ptr %place, ptr null
  ret ptr %found
}

define internal i64 @generic_address(ptr %worker, i32 %offset) alwaysinline #0 {
  %own = call i32 @own_rank(ptr %worker)
  %own_start = shl i32 %own, ${RANK_SHIFT}
  %word = add i32 %offset, %own_start
  %origin = trunc i64 ${shared_window} to i32
  %in_window = add i32 %word, %origin
  %wide = zext i32 %in_window to i64
  %address = add i64 %wide, ${SHARED_WINDOW}
  ret i64 %address
}

; Finds shared memory by a generic address, whose top byte in the window is the rank itself.
define internal ptr @find_in_window(ptr %worker, ptr %shared, i64 %address, i64 %size) alwaysinline #0 {
  %window = lshr i64 %address, 32
  %is_shared = icmp eq i64 %window, ${SHARED_WORD}
  %from_start = sub i64 %address, ${shared_window}
  %word = trunc i64 %from_start to i32
  %own = call i32 @own_rank(ptr %worker)
  %own_start = shl i32 %own, ${RANK_SHIFT}
  %offset = sub i32 %word, %own_start
  %place = call ptr @find_shared(ptr %worker, ptr %shared, i32 %offset, i64 %size)
  %found = select i1 %is_shared, ptr %place, ptr null
  ret ptr %found
}

; Null if the access is not allowed. A routine's site keeps a copy of the last region that it used.
define internal ptr @find_memory(ptr %launch, ptr %worker, ptr %shared, i32 %site, i64 %address, i64 %size, i1 %writes) alwaysinline #0 {
entry:
  %caches = getelementptr i8, ptr %worker, i64 ${REGION_CACHE}
  %last = getelementptr [${LAST_BYTES} x i8], ptr %caches, i32 %site
  %host = inttoptr i64 %address to ptr
  %is_known = call i1 @allows(ptr %last, i64 %address, i64 %size, i1 %writes)
  br i1 %is_known, label %known, label %unknown, !prof !{!"branch_weights", i32 100, i32 1}
known:
  ret ptr %host
unknown:
  %found = call ptr @search_memory(ptr %launch, ptr %worker, ptr %shared, ptr %last, i64 %address, i64 %size, i1 %writes)
  ret ptr %found
}

define internal ptr @search_memory(ptr %launch, ptr %worker, ptr %shared, ptr %last, i64 %address, i64 %size, i1 %writes) noinline #0 {
entry:
  %host = inttoptr i64 %address to ptr
  %is_global = icmp ult i64 %address, ${SHARED_WINDOW}
  br i1 %is_global, label %global, label %window
window:
  %in_window = call ptr @find_in_window(ptr %worker, ptr %shared, i64 %address, i64 %size)
  ret ptr %in_window
global:
  br i1 ${checks}, label %search, label %allowed
search:
  %region = call ptr @region_for(ptr %launch, i64 %address, i64 %size, i1 %writes)
  %exists = icmp ne ptr %region, null
  br i1 %exists, label %remember, label %refused
remember:
  %fields = load <3 x i64>, ptr %region, align 8
  store <3 x i64> %fields, ptr %last, align 8
  br label %allowed
allowed:
  ret ptr %host
refused:
  ret ptr null
}

; The kind of fault for an access that is not allowed, and its first bad byte.
define internal { i32, i64 } @memory_problem(ptr %launch, i64 %address, i64 %size) cold noinline #0 {
entry:
  %whole = call ptr @region_for(ptr %launch, i64 %address, i64 %size, i1 false)
  %is_readable = icmp ne ptr %whole, null
  %region = call ptr @region_for(ptr %launch, i64 %address, i64 1, i1 false)
  %starts_inside = icmp ne ptr %region, null
  %overhangs = xor i1 %starts_inside, %is_readable
  br i1 %overhangs, label %beyond, label %done
beyond:
  %length_at = field(region.size)
  %start = load i64, ptr %region
  %length = load i64, ptr %length_at
  %end = add i64 %start, %length
  br label %done
done:
  %bad = phi i64 [ %address, %entry ], [ %end, %beyond ]
  %kind = select i1 %is_readable, i32 ${READ_ONLY}, i32 ${OUT_OF_BOUNDS}
  %half = insertvalue { i32, i64 } poison, i32 %kind, 0
  %both = insertvalue { i32, i64 } %half, i64 %bad, 1
  ret { i32, i64 } %both
}

define internal ptr @tensor_memory(ptr %worker, i32 %rank) alwaysinline #0 {
  %own = call i32 @own_rank(ptr %worker)
  %distance = sub i32 %rank, %own
  %place = getelementptr [${block_bytes} x i8], ptr %worker, i32 %distance, i64 ${tensor_memory_at}
  ret ptr %place
}
