; One kind of access for a whole warp, with one range check. It takes what ${lane_by_lane} takes,
; with every lane's index stored, and leaves to it whatever is unusual.
define internal preserve_mostcc i1 ${name}(ptr %launch, ptr %worker, ptr %shared, ptr %stacks, i32 %lanes, i64 %base, ptr %pattern, ptr %members, ptr noalias %items) noinline null_pointer_is_valid #0 {
entry:
  %indices = field(worker.indices)
  %all = load <32 x ${index}>, ptr %indices, align 64
  %site_at = getelementptr i32, ptr %members, i32 2
  %site = load i32, ptr %site_at
  %caches = getelementptr i8, ptr %worker, i64 ${REGION_CACHE}
  %last = getelementptr [${LAST_BYTES} x i8], ptr %caches, i32 %site
  %length_at = field(last.size)
  %last_start = load i64, ptr %last
  %last_length = load i64, ptr %length_at
  %start = select i1 ${in_window}, i64 ${window_start}, i64 %last_start
  %window_bytes = ${window_size}
  %length = select i1 ${in_window}, i64 %window_bytes, i64 %last_length

  ; The least index that is in bounds, and how many are. The bias makes the division round up.
  %to_start = sub i64 %start, %base
  %biased = add i64 %to_start, ${scaled_bias}
  %quotient = udiv i64 %biased, ${scale}
  %least = sub i64 %quotient, ${bias}
  %to_least = mul i64 %least, ${scale}
  %skipped = sub i64 %to_least, %to_start
  %rest_of_region = call i64 @llvm.usub.sat.i64(i64 %length, i64 %skipped)
  %room = sub i64 %rest_of_region, ${extent}
  %any_fits = icmp sge i64 %room, 0
  %further = udiv i64 %room, ${scale}
  %most = add i64 %least, %further
  %lowest = call i64 @llvm.smax.i64(i64 %least, i64 ${least_index})
  %highest = call i64 @llvm.smin.i64(i64 %most, i64 ${most_index})
  %in_order = icmp sle i64 %lowest, %highest
  %possible = and i1 %any_fits, %in_order
  %spread = sub i64 %highest, %lowest
  %narrow_lowest = ${narrow} i64 %lowest to ${index}
  %narrow_spread = ${narrow} i64 %spread to ${index}
  %narrow_base = ${narrow} i64 %base to ${index}
  %lowests = call <32 x ${index}> ${name}.splat(${index} %narrow_lowest)
  %spreads = call <32 x ${index}> ${name}.splat(${index} %narrow_spread)
  %bases = call <32 x ${index}> ${name}.splat(${index} %narrow_base)
  %beyond_lowest = sub <32 x ${index}> %all, %lowests
  %outside = icmp ugt <32 x ${index}> %beyond_lowest, %spreads

  %steps = mul <32 x ${index}> %all, splat (${index} ${odd_scale})
  %ends = add <32 x ${index}> %steps, %bases
  %low_bits = urem <32 x ${index}> %ends, splat (${index} ${varying_alignment})
  %misaligned = icmp ne <32 x ${index}> %low_bits, zeroinitializer
  %base_bits = urem i64 %base, ${fixed_alignment}
  %base_aligned = icmp eq i64 %base_bits, 0

  %bad = or <32 x i1> %outside, %misaligned
  %bad_lanes = bitcast <32 x i1> %bad to i32
  %failing = and i32 %bad_lanes, %lanes
  %none_fails = icmp eq i32 %failing, 0
  %plausible = and i1 %possible, %base_aligned
  %good = and i1 %plausible, %none_fails
  %allowed = select i1 ${checked}, i1 %good, i1 true
  %window = ptrtoint ptr ${window} to i64
  %window_address = select i1 ${in_window}, i64 %window, i64 0
  %origin = add i64 %window_address, %base
  br i1 %allowed, label %usual, label %unusual, !prof !{!"branch_weights", i32 100, i32 1}
usual:
${moves}
done:
  ret i1 true
unusual:
  %succeeded = call preserve_mostcc i1 ${lane_by_lane}(ptr %launch, ptr %worker, ptr %shared, ptr %stacks, i32 %lanes, i64 %base, ptr %pattern, ptr %members, ptr %items)
  ret i1 %succeeded
}

define internal <32 x ${index}> ${name}.splat(${index} %number) alwaysinline #0 {
  %first = insertelement <1 x ${index}> poison, ${index} %number, i32 0
  %all = shufflevector <1 x ${index}> %first, <1 x ${index}> poison, <32 x i32> zeroinitializer
  ret <32 x ${index}> %all
}
