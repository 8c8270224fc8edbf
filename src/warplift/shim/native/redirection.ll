; Preloading does not stop a program from opening NVIDIA's cuBLAS by its path, as PyTorch does. That
; library could not even load, since it needs private functions of its own cuBLASLt. So this `dlopen`
; asks for the bare name instead, which is that of a library already loaded.

@names = internal constant [${COUNT} x [${NAME_BYTES} x i8]] [${NAMES}]
@own_name = internal constant [7 x i8] c"dlopen\00"

declare ptr @dlsym(ptr, ptr)
declare ptr @strrchr(ptr, i32)
declare i64 @strlen(ptr)
declare i32 @strncmp(ptr, ptr, i64)

define ptr @dlopen(ptr %path, i32 %flags) nounwind {
entry:
  %is_program = icmp eq ptr %path, null
  br i1 %is_program, label %open, label %split
split:
  %slash = call ptr @strrchr(ptr %path, i32 47)
  %file = getelementptr i8, ptr %slash, i64 1
  %is_bare = icmp eq ptr %slash, null
  br i1 %is_bare, label %open, label %compare
compare:
  %index = phi i64 [ 0, %split ], [ %next, %further ]
  %name = getelementptr [${NAME_BYTES} x i8], ptr @names, i64 %index
  %length = call i64 @strlen(ptr %name)
  %order = call i32 @strncmp(ptr %file, ptr %name, i64 %length)
  %matches = icmp eq i32 %order, 0
  br i1 %matches, label %open, label %further
further:
  %next = add i64 %index, 1
  %more = icmp ult i64 %next, ${COUNT}
  br i1 %more, label %compare, label %open
open:
  %chosen = phi ptr [ %path, %entry ], [ %path, %split ], [ %name, %compare ], [ %path, %further ]
  %real = call ptr @dlsym(ptr inttoptr (i64 -1 to ptr), ptr @own_name)  ; RTLD_NEXT
  ; The loader takes its search path from the library that the call returns to.
  %handle = musttail call ptr %real(ptr %chosen, i32 %flags)
  ret ptr %handle
}

; CUPTI 13 asks for the driver's private tables again and again, for ever. A profiler starts with
; these two functions, and does without CUPTI if they fail.

@no_cupti = internal constant [${NO_CUPTI_BYTES} x i8] c"${NO_CUPTI}\0A"
@was_told = internal global i8 0

declare i64 @write(i32, ptr, i64)

define internal i32 @decline() nounwind {
entry:
  %before = atomicrmw xchg ptr @was_told, i8 1 monotonic
  %is_first = icmp eq i8 %before, 0
  br i1 %is_first, label %tell, label %done
tell:
  call i64 @write(i32 2, ptr @no_cupti, i64 ${NO_CUPTI_BYTES})
  br label %done
done:
  ret i32 27  ; CUPTI_ERROR_NOT_SUPPORTED
}

define i32 @cuptiGetVersion(ptr %version) nounwind {
  %status = call i32 @decline()
  ret i32 %status
}

define i32 @cuptiSubscribe(ptr %subscriber, ptr %callback, ptr %data) nounwind {
  %status = call i32 @decline()
  ret i32 %status
}
