; The functions of cuBLAS that only fill in a record of `blas_records.py`. PyTorch calls some twenty
; for each product, so they do not wait for the helper, unless it has something to explain.
; This follows `client.ll`, and `blas.py` adds an entry for each function.

; A field of no size is absent.
%field = type { i8, i8 }  ; offset and size
; Its size, the fields that `Create` is given, each attribute's field, and a new record.
%kind = type { i64, [${MOST_GIVEN} x %field], [${MOST_ATTRIBUTES} x %field], [${MOST_BYTES} x i8] }

define internal void @fill_field(ptr %record, %field %field, ptr %value) nounwind {
  %offset = extractvalue %field %field, 0
  %size = extractvalue %field %field, 1
  %wide_offset = zext i8 %offset to i64
  %wide_size = zext i8 %size to i64
  %place = getelementptr i8, ptr %record, i64 %wide_offset
  call ptr @memcpy(ptr %place, ptr %value, i64 %wide_size)
  ret void
}

define internal i1 @has_tag(ptr %record, i32 %tag) nounwind {
entry:
  %exists = icmp ne ptr %record, null
  br i1 %exists, label %look, label %none
look:
  %found = load i32, ptr %record, align 1
  %matches = icmp eq i32 %found, %tag
  ret i1 %matches
none:
  ret i1 false
}

define internal i1 @is_of_kind(ptr %record, ptr %kind) nounwind {
  %fresh = getelementptr %kind, ptr %kind, i32 0, i32 3
  %tag = load i32, ptr %fresh, align 1
  %matches = call i1 @has_tag(ptr %record, i32 %tag)
  ret i1 %matches
}

; Each of the rest takes the call's arguments as words, and gives false to leave it to the helper.

define internal i1 @create_descriptor(ptr %arguments, ptr %kind) nounwind {
entry:
  %result = load ptr, ptr %arguments
  %is_wanted = icmp ne ptr %result, null
  br i1 %is_wanted, label %allocate, label %end
allocate:
  %size = load i64, ptr %kind
  %record = call ptr @calloc(i64 1, i64 %size)
  %has_room = icmp ne ptr %record, null
  br i1 %has_room, label %start, label %end
start:
  %fresh = getelementptr %kind, ptr %kind, i32 0, i32 3
  call ptr @memcpy(ptr %record, ptr %fresh, i64 %size)
  store ptr %record, ptr %result
  br label %fill
fill:
  %index = phi i64 [ 0, %start ], [ %next, %fill ]
  %next = add i64 %index, 1
  %field_at = getelementptr %kind, ptr %kind, i32 0, i32 1, i64 %index
  %field = load %field, ptr %field_at
  %value = getelementptr i64, ptr %arguments, i64 %next
  call void @fill_field(ptr %record, %field %field, ptr %value)
  %more = icmp ult i64 %next, ${MOST_GIVEN}
  br i1 %more, label %fill, label %end
end:
  %done = phi i1 [ false, %entry ], [ false, %allocate ], [ true, %fill ]
  ret i1 %done
}

define internal i1 @destroy_descriptor(ptr %arguments, ptr %kind) nounwind {
entry:
  %record = load ptr, ptr %arguments
  %is_live = call i1 @is_of_kind(ptr %record, ptr %kind)
  br i1 %is_live, label %free, label %end
free:
  store volatile i32 0, ptr %record
  call void @free(ptr %record)
  br label %end
end:
  ret i1 %is_live
}

define internal i1 @set_attribute(ptr %arguments, ptr %kind) nounwind {
entry:
  %given = load { ptr, i32, ptr, i64 }, ptr %arguments
  %record = extractvalue { ptr, i32, ptr, i64 } %given, 0
  %attribute = extractvalue { ptr, i32, ptr, i64 } %given, 1
  %value = extractvalue { ptr, i32, ptr, i64 } %given, 2
  %size = extractvalue { ptr, i32, ptr, i64 } %given, 3
  %is_live = call i1 @is_of_kind(ptr %record, ptr %kind)
  %is_listed = icmp ult i32 %attribute, ${MOST_ATTRIBUTES}
  %is_known = and i1 %is_live, %is_listed
  br i1 %is_known, label %check, label %leave
check:
  %field_at = getelementptr %kind, ptr %kind, i32 0, i32 2, i32 %attribute
  %field = load %field, ptr %field_at
  %narrow = extractvalue %field %field, 1
  %wanted = zext i8 %narrow to i64
  %fits = icmp eq i64 %size, %wanted
  %exists = icmp ne i64 %wanted, 0
  %has_value = icmp ne ptr %value, null
  %is_sized = and i1 %fits, %exists
  %is_good = and i1 %is_sized, %has_value
  br i1 %is_good, label %set, label %leave
set:
  call void @fill_field(ptr %record, %field %field, ptr %value)
  ret i1 true
leave:
  ret i1 false
}

; A handle points into the arena, which a forked child does not have.
define internal i1 @has_session(ptr %arguments) nounwind {
  %forked = load i64, ptr @forked
  %is_child = icmp ne i64 %forked, 0
  %handle = load ptr, ptr %arguments
  %session = select i1 %is_child, ptr null, ptr %handle
  %is_live = call i1 @has_tag(ptr %session, i32 ${SESSION_TAG})
  ret i1 %is_live
}

; `width` masks the value, which must be at most `largest` and have none of the `stray` bits.
define internal i1 @change_setting(ptr %arguments, i64 %word, i64 %width, i64 %largest, i64 %stray) nounwind {
entry:
  %given = load { ptr, i64 }, ptr %arguments
  %session = extractvalue { ptr, i64 } %given, 0
  %whole = extractvalue { ptr, i64 } %given, 1
  %value = and i64 %whole, %width
  %extra = and i64 %value, %stray
  %is_small = icmp ule i64 %value, %largest
  %is_clean = icmp eq i64 %extra, 0
  %is_usual = and i1 %is_small, %is_clean
  %is_live = call i1 @has_session(ptr %arguments)
  %is_good = and i1 %is_usual, %is_live
  br i1 %is_good, label %set, label %end
set:
  %place = getelementptr i64, ptr %session, i64 %word
  store i64 %value, ptr %place
  br label %end
end:
  ret i1 %is_good
}
