; One lane's access that lies partly outside its array. False if it is a fault even so. It works on
; a copy, with zeros for the bytes that are outside. Being aligned, they are in the same page.
define internal i1 ${name}(ptr %launch, ptr %worker, ptr %shared, ptr %mine, i64 %address) noinline cold #0 {
entry:
  %cell = alloca ${whole}, align 16
  %word_step = add i64 4, 0
  %given = load ${type}, ptr %mine
  %window_address = select i1 ${in_window}, i64 0, i64 ${shared_window}
  %from_shared = sub i64 %address, %window_address
  %window_bytes = ${window_size}
  %shared_part = call i32 @bytes_within(i64 ${window_start}, i64 %window_bytes, i64 %from_shared, i64 ${size})
  %overlaps = icmp ne i32 %shared_part, 0
  %if_generic = and i1 %overlaps, ${generic}
  %is_shared = or i1 %if_generic, ${in_window}
  %global_part = call i32 @bytes_in_regions(ptr %launch, i64 %address, i64 ${size}, i1 ${writes})
  %part = select i1 %is_shared, i32 %shared_part, i32 %global_part
  %in_shared = getelementptr i8, ptr %shared, i64 %from_shared
  %in_global = inttoptr i64 %address to ptr
  %memory = select i1 %is_shared, ptr %in_shared, ptr %in_global
  %flags = trunc i32 %part to i${size}
  %each = bitcast i${size} %flags to <${size} x i1>
  %filled = sext <${size} x i1> %each to <${size} x i8>
  %inside = bitcast <${size} x i8> %filled to ${whole}
  %outside = xor ${whole} %inside, -1
  %present = and i32 %part, ${needed}
  %has_needed = icmp eq i32 %present, ${needed}
  %has_any = icmp ne i32 %part, 0
  %allowed = and i1 %has_needed, %has_any
  br i1 %allowed, label %copy, label %refused
copy:
  %actual = load volatile ${whole}, ptr %memory, align ${size}
  %seen = and ${whole} %actual, %inside
  store ${whole} %seen, ptr %cell
  store ${type} %given, ptr %mine
${move}
next:
${finish}
done:
  ret i1 true
refused:
  ret i1 false
}
