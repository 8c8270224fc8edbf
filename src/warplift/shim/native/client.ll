; The part of CUDA that lives in the program, for Linux on x86-64. `protocol.py` has what it says.
; Each exported function is a stub that jumps to an entry here, with its own address as `nest`.

%command = type [8 x i64]
%request = type { i64, i64, ptr, ptr, [${ARGUMENT_WORDS} x i64] }
%configuration = type { i64, i32, i64, i32, i64, ptr }
; What the helper fills in, and then the launch that it is for.
%plan = type { i64, ptr, [6 x i64] }
; Its connection, last error, and depth of pushed configurations.
%thread = type { i32, i32, i64, [16 x %configuration], [256 x %plan] }

@state = internal global [${BYTES} x i8] zeroinitializer, align 8
@posting = internal global i32 0  ; the connection, once there is one
@lost = internal global i1 false
@forked = internal global i64 0  ; from a process that had initialised CUDA
@registrations = internal global ptr null
@registered = internal global i64 0
@key = internal global i32 0
@once = internal global i32 0
@lock = internal global [40 x i8] zeroinitializer, align 8
@posting_lock = internal global [40 x i8] zeroinitializer, align 8
@routines = internal global [${ROUTINE_COUNT} x ptr] [${ROUTINES}]

@variable = internal constant [${SOCKET_VARIABLE_BYTES} x i8] c"${SOCKET_VARIABLE}\00"
@complaint = internal constant [${COMPLAINT_BYTES} x i8] c"${COMPLAINT}\0A"
@unknown = internal constant [14 x i8] c"unknown error\00"

@stdout = external global ptr
@stderr = external global ptr
declare void @first_stub()
declare void @open()
declare void @munmap()
declare void @mprotect()
declare void @madvise()
declare void @fwrite()
declare void @fflush()
declare void @sched_yield()
declare ptr @mmap(ptr, i64, i32, i32, i32, i64)
declare ptr @calloc(i64, i64)
declare void @free(ptr)
declare ptr @memcpy(ptr, ptr, i64)
declare ptr @memset(ptr, i32, i64)
declare i64 @strlen(ptr)
declare ptr @getenv(ptr)
declare ptr @__errno_location()
declare i32 @geteuid()
declare i32 @close(i32)
declare i64 @write(i32, ptr, i64)
declare i64 @pread(i32, ptr, i64, i64)
declare i64 @pwrite(i32, ptr, i64, i64)
declare i32 @socket(i32, i32, i32)
declare i32 @connect(i32, ptr, i32)
declare i32 @getsockopt(i32, i32, i32, ptr, ptr)
declare i64 @send(i32, ptr, i64, i32)
declare i64 @recv(i32, ptr, i64, i32)
declare i32 @pthread_once(ptr, ptr)
declare i32 @pthread_key_create(ptr, ptr)
declare ptr @pthread_getspecific(i32)
declare i32 @pthread_setspecific(i32, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_detach(i64)
declare i32 @pthread_sigmask(i32, ptr, ptr)
declare i32 @__register_atfork(ptr, ptr, ptr, ptr)

; Connections

; Sends or receives all of the bytes. A bad pointer crashes the program, as it would with CUDA.
define internal i1 @transfer(ptr %move, i32 %socket, ptr %start, i64 %size) nounwind {
entry:
  br label %test
test:
  %done = phi i64 [ 0, %entry ], [ %further, %moved ], [ %done, %failed ]
  %left = sub i64 %size, %done
  %is_whole = icmp eq i64 %left, 0
  br i1 %is_whole, label %end, label %try
try:
  %place = getelementptr i8, ptr %start, i64 %done
  %count = call i64 %move(i32 %socket, ptr %place, i64 %left, i32 ${MSG_NOSIGNAL})
  switch i64 %count, label %moved [ i64 0, label %end i64 -1, label %failed ]
moved:
  %further = add i64 %done, %count
  br label %test
failed:
  %error = call i32 @errno()
  switch i32 %error, label %end [ i32 ${EINTR}, label %test i32 ${EFAULT}, label %crash ]
crash:
  store volatile i8 0, ptr inttoptr (i64 1 to ptr)
  br label %end
end:
  ret i1 %is_whole
}

define internal i32 @errno() nounwind {
  %place = call ptr @__errno_location()
  %error = load i32, ptr %place
  ret i32 %error
}

; Connects to a name in the abstract namespace, if this user listens there. Otherwise gives 0.
define internal i32 @dial(ptr %name) nounwind {
entry:
  %address = alloca { i16, i8, [107 x i8] }
  %peer = alloca { i32, i32, i32 }
  %peer_bytes = alloca i32
  %is_named = icmp ne ptr %name, null
  br i1 %is_named, label %open, label %none
open:
  %length = call i64 @strlen(ptr %name)
  %kept = call i64 @llvm.umin.i64(i64 %length, i64 107)
  store i32 ${AF_UNIX}, ptr %address
  %path = getelementptr i8, ptr %address, i64 3
  call ptr @memcpy(ptr %path, ptr %name, i64 %kept)
  %narrow = trunc i64 %kept to i32
  %address_bytes = add i32 %narrow, 3
  br label %create
create:
  ; A program may have closed its standard streams, and then still write to their numbers.
  %socket = call i32 @socket(i32 ${AF_UNIX}, i32 ${STREAM_CLOEXEC}, i32 0)
  %is_standard = icmp ult i32 %socket, 3
  br i1 %is_standard, label %create, label %try
try:
  %status = call i32 @connect(i32 %socket, ptr %address, i32 %address_bytes)
  %connected = icmp eq i32 %status, 0
  br i1 %connected, label %identify, label %failed
failed:
  %error = call i32 @errno()
  %interrupted = icmp eq i32 %error, ${EINTR}
  br i1 %interrupted, label %try, label %close
identify:
  %user_at = getelementptr i32, ptr %peer, i32 1
  store i32 -1, ptr %user_at
  store i32 12, ptr %peer_bytes
  call i32 @getsockopt(i32 %socket, i32 ${SOL_SOCKET}, i32 ${SO_PEERCRED}, ptr %peer, ptr %peer_bytes)
  %user = load i32, ptr %user_at
  %own = call i32 @geteuid()
  %is_own = icmp eq i32 %user, %own
  br i1 %is_own, label %good, label %close
good:
  ret i32 %socket
close:
  call i32 @close(i32 %socket)
  br label %none
none:
  ret i32 0
}

; Sends a request, and obeys commands until one gives its result.
define internal i64 @converse(i32 %socket, ptr %request) nounwind {
entry:
  %command = alloca %command
  %answer = alloca %request
  %first_at = getelementptr i64, ptr %command, i32 1
  %second_at = getelementptr i64, ptr %command, i32 2
  %asked = call i1 @transfer(ptr @send, i32 %socket, ptr %request, i64 ${REQUEST_BYTES})
  br label %check
check:
  %good = phi i1 [ %asked, %entry ], [ %wrote, %write ], [ %sent, %read ], [ %answered, %call ]
  br i1 %good, label %wait, label %broken
wait:
  %received = call i1 @transfer(ptr @recv, i32 %socket, ptr %command, i64 64)
  br i1 %received, label %obey, label %broken
obey:
  %kind = load i64, ptr %command
  %address = load ptr, ptr %first_at
  %size = load i64, ptr %second_at
  switch i64 %kind, label %return [
    i64 ${WRITE}, label %write  i64 ${READ}, label %read
    i64 ${READ_STRING}, label %measure  i64 ${CALL}, label %call
  ]
write:
  %wrote = call i1 @transfer(ptr @recv, i32 %socket, ptr %address, i64 %size)
  br label %check
measure:
  %length = call i64 @strlen(ptr %address)
  store i64 %length, ptr %second_at
  call i1 @transfer(ptr @send, i32 %socket, ptr %second_at, i64 8)
  br label %read
read:
  %count = phi i64 [ %size, %obey ], [ %length, %measure ]
  %sent = call i1 @transfer(ptr @send, i32 %socket, ptr %address, i64 %count)
  br label %check
call:
  %given = load [6 x i64], ptr %second_at
  %x0 = extractvalue [6 x i64] %given, 0
  %x1 = extractvalue [6 x i64] %given, 1
  %x2 = extractvalue [6 x i64] %given, 2
  %x3 = extractvalue [6 x i64] %given, 3
  %x4 = extractvalue [6 x i64] %given, 4
  %x5 = extractvalue [6 x i64] %given, 5
  %outcome = call i64 (...) %address(i64 %x0, i64 %x1, i64 %x2, i64 %x3, i64 %x4, i64 %x5)
  store i64 ${RESULT}, ptr %answer
  %outcome_at = getelementptr %request, ptr %answer, i32 0, i32 4
  store i64 %outcome, ptr %outcome_at
  %answered = call i1 @transfer(ptr @send, i32 %socket, ptr %answer, i64 ${REQUEST_BYTES})
  br label %check
return:
  %result = load i64, ptr %first_at
  ret i64 %result
broken:
  %unknown = call i64 @give_up()
  ret i64 %unknown
}

define internal i64 @give_up() nounwind cold {
entry:
  %has_said = load i1, ptr @lost
  store i1 true, ptr @lost
  br i1 %has_said, label %end, label %say
say:
  call i64 @write(i32 2, ptr @complaint, i64 ${COMPLAINT_BYTES})
  br label %end
end:
  ret i64 ${UNKNOWN}
}

; The first call of a process gets it a helper.
define internal void @greet() nounwind cold {
entry:
  %hello = alloca %request
  call i32 @pthread_mutex_lock(ptr @lock)
  %earlier = load i32, ptr @posting
  %is_first = icmp eq i32 %earlier, 0
  br i1 %is_first, label %dial, label %end
dial:
  %name = call ptr @getenv(ptr @variable)
  %socket = call i32 @dial(ptr %name)
  %failed = icmp eq i32 %socket, 0
  br i1 %failed, label %end, label %speak
speak:
  %forked = load i64, ptr @forked
  %list = call ptr @registration_list()
  %with_list = insertvalue { ptr, ptr, ptr, i64 } { ptr @state, ptr @routines, ptr null, i64 0 }, ptr %list, 2
  %facts = insertvalue { ptr, ptr, ptr, i64 } %with_list, i64 %forked, 3
  %facts_at = getelementptr %request, ptr %hello, i32 0, i32 4
  store i64 ${HELLO}, ptr %hello
  store { ptr, ptr, ptr, i64 } %facts, ptr %facts_at
  call i64 @converse(i32 %socket, ptr %hello)
  store i32 %socket, ptr @posting
  br label %end
end:
  call i32 @pthread_mutex_unlock(ptr @lock)
  ret void
}

define internal i64 @ask(ptr %thread, ptr %request) nounwind {
entry:
  %is_lost = load i1, ptr @lost
  br i1 %is_lost, label %fail, label %look
look:
  %known = load i32, ptr %thread
  %is_new = icmp eq i32 %known, 0
  br i1 %is_new, label %connect, label %speak
connect:
  call void @greet()
  %fresh = call i32 @dial(ptr getelementptr (i8, ptr @state, i64 ${ADDRESS}))
  store i32 %fresh, ptr %thread
  %failed = icmp eq i32 %fresh, 0
  br i1 %failed, label %fail, label %speak
speak:
  %socket = phi i32 [ %known, %look ], [ %fresh, %connect ]
  %registered = load atomic i64, ptr @registered acquire, align 8
  %registered_at = getelementptr %request, ptr %request, i32 0, i32 1
  store i64 %registered, ptr %registered_at
  %result = call i64 @converse(i32 %socket, ptr %request)
  ret i64 %result
fail:
  %unknown = call i64 @give_up()
  ret i64 %unknown
}

; Threads and forks

define internal void @set_up() nounwind {
  call i32 @pthread_key_create(ptr @key, ptr @end_thread)
  call i32 @__register_atfork(ptr @before_fork, ptr @after_fork, ptr @in_child, ptr null)
  ret void
}

define internal ptr @this_thread() nounwind {
entry:
  call i32 @pthread_once(ptr @once, ptr @set_up)
  %key = load i32, ptr @key
  %known = call ptr @pthread_getspecific(i32 %key)
  %is_new = icmp eq ptr %known, null
  br i1 %is_new, label %make, label %end
make:
  %made = call ptr @calloc(i64 1, i64 ptrtoint (ptr getelementptr (%thread, ptr null, i32 1) to i64))
  call i32 @pthread_setspecific(i32 %key, ptr %made)
  br label %end
end:
  %thread = phi ptr [ %known, %entry ], [ %made, %make ]
  ret ptr %thread
}

define internal void @hang_up(ptr %place) nounwind {
entry:
  %descriptor = load i32, ptr %place
  %is_open = icmp ne i32 %descriptor, 0
  br i1 %is_open, label %close, label %end
close:
  call i32 @close(i32 %descriptor)
  store i32 0, ptr %place
  br label %end
end:
  ret void
}

define internal void @end_thread(ptr %thread) nounwind {
  call void @hang_up(ptr %thread)
  call void @free(ptr %thread)
  ret void
}

define internal void @before_fork() nounwind {
  call i32 @pthread_mutex_lock(ptr @lock)
  ret void
}

define internal void @after_fork() nounwind {
  call i32 @pthread_mutex_unlock(ptr @lock)
  ret void
}

; A child starts afresh, with a helper of its own, but remembers that its parent had begun.
define internal void @in_child() nounwind {
  %initialised = load i64, ptr getelementptr (i8, ptr @state, i64 ${INITIALISED})
  %earlier = load i64, ptr @forked
  %forked = or i64 %earlier, %initialised
  store i64 %forked, ptr @forked
  call void @hang_up(ptr @posting)
  call void @hang_up(ptr getelementptr (i8, ptr @state, i64 ${ARENA}))
  call ptr @memset(ptr @state, i32 0, i64 ${BYTES})
  call ptr @memset(ptr @posting_lock, i32 0, i64 40)
  call i32 @pthread_mutex_unlock(ptr @lock)
  %thread = call ptr @this_thread()
  call void @end_thread(ptr %thread)
  %key = load i32, ptr @key
  call i32 @pthread_setspecific(i32 %key, ptr null)
  ret void
}

; What the helper has the program do

define internal ptr @agent(ptr %unused) nounwind {
  %offer = alloca %request
  store i64 ${AGENT}, ptr %offer
  %thread = call ptr @this_thread()
  call i64 @ask(ptr %thread, ptr %offer)
  ret ptr null
}

; The program's signals are for its own threads.
define internal i32 @spawn_agent() nounwind {
entry:
  %all = alloca [128 x i8], align 8
  %before = alloca [128 x i8], align 8
  %handle_at = alloca i64
  call ptr @memset(ptr %all, i32 255, i64 128)
  call i32 @pthread_sigmask(i32 ${SIG_SETMASK}, ptr %all, ptr %before)
  %status = call i32 @pthread_create(ptr %handle_at, ptr null, ptr @agent, ptr null)
  call i32 @pthread_sigmask(i32 ${SIG_SETMASK}, ptr %before, ptr null)
  %started = icmp eq i32 %status, 0
  br i1 %started, label %detach, label %end
detach:
  %handle = load i64, ptr %handle_at
  call i32 @pthread_detach(i64 %handle)
  br label %end
end:
  ret i32 %status
}

; Between the program's own rows and the shared memory, where they lie end to end. False if the
; program does not have them all.
define internal i64 @move_rows(i64 %to_device, i64 %offset, ptr %host, i64 %pitch, i64 %width, i64 %rows) nounwind {
entry:
  %writes = icmp ne i64 %to_device, 0
  %move = select i1 %writes, ptr @pwrite, ptr @pread
  %arena = load i32, ptr getelementptr (i8, ptr @state, i64 ${ARENA})
  %size = mul i64 %width, %rows
  br label %test
test:
  %done = phi i64 [ 0, %entry ], [ %further, %piece ]
  %more = icmp ult i64 %done, %size
  br i1 %more, label %piece, label %end
piece:
  %row = udiv i64 %done, %width
  %column = urem i64 %done, %width
  %left = sub i64 %width, %column
  %above = mul i64 %row, %pitch
  %within = add i64 %above, %column
  %place = getelementptr i8, ptr %host, i64 %within
  %there = add i64 %offset, %done
  %count = call i64 %move(i32 %arena, ptr %place, i64 %left, i64 %there)
  %further = add i64 %done, %count
  %moved = icmp sgt i64 %count, 0
  br i1 %moved, label %test, label %end
end:
  %whole = phi i64 [ 1, %test ], [ 0, %piece ]
  ret i64 %whole
}

define internal i32 @service(i64 %worker, i32 %site, i32 %lanes) nounwind {
  %request = alloca %request
  %wide_site = zext i32 %site to i64
  %wide_lanes = zext i32 %lanes to i64
  %a = insertvalue [3 x i64] poison, i64 %worker, 0
  %b = insertvalue [3 x i64] %a, i64 %wide_site, 1
  %c = insertvalue [3 x i64] %b, i64 %wide_lanes, 2
  %arguments = getelementptr %request, ptr %request, i32 0, i32 4
  store i64 ${SERVICE}, ptr %request
  store [3 x i64] %c, ptr %arguments
  %thread = call ptr @this_thread()
  %result = call i64 @ask(ptr %thread, ptr %request)
  %lane = trunc i64 %result to i32
  ret i32 %lane
}

; Calls of CUDA

define internal i64 @number_of(ptr %stub) nounwind {
  %last_word_at = getelementptr i8, ptr %stub, i64 12
  %last_word = load i32, ptr %last_word_at
  %number = lshr i32 %last_word, 8
  %wide = zext i32 %number to i64
  ret i64 %wide
}

; The runtime keeps each thread's last error. "Not ready" is an answer, and no error.
define internal i64 @forward(ptr %stub, ptr %plan, ptr %caller, ptr %request) nounwind {
entry:
  %thread = call ptr @this_thread()
  %number = call i64 @number_of(ptr %stub)
  %plan_at = getelementptr %request, ptr %request, i32 0, i32 2
  %caller_at = getelementptr %request, ptr %request, i32 0, i32 3
  store i64 %number, ptr %request
  store ptr %plan, ptr %plan_at
  store ptr %caller, ptr %caller_at
  %result = call i64 @ask(ptr %thread, ptr %request)
  %after_driver = sub i64 %number, u0x10000
  %is_runtime = icmp ult i64 %after_driver, u0x20000  ; cuBLAS comes after the two runtimes
  %below = sub i64 %result, 1
  %is_code = icmp ult i64 %below, ${UNKNOWN}
  %is_ready = icmp ne i64 %result, ${NOT_READY}
  %is_error = and i1 %is_code, %is_ready
  %is_kept = and i1 %is_error, %is_runtime
  br i1 %is_kept, label %keep, label %end
keep:
  %last_at = getelementptr %thread, ptr %thread, i32 0, i32 1
  %code = trunc i64 %result to i32
  store i32 %code, ptr %last_at
  br label %end
end:
  ret i64 %result
}

define i64 @warplift_call(ptr nest %stub, ${WORDS}) nounwind {
${GATHER}
  %result = call i64 @forward(ptr %stub, ptr null, ptr %caller, ptr %request)
  ret i64 %result
}

define ptr @warplift_call_for_text(ptr nest %stub, ${WORDS}) nounwind {
${GATHER}
  %result = call i64 @forward(ptr %stub, ptr null, ptr %caller, ptr %request)
  %text = inttoptr i64 %result to ptr
  %failed = icmp ule i64 %result, ${UNKNOWN}
  %chosen = select i1 %failed, ptr @unknown, ptr %text
  ret ptr %chosen
}

define i8 @warplift_call_for_success(ptr nest %stub, ${WORDS}) nounwind {
${GATHER}
  %result = call i64 @forward(ptr %stub, ptr null, ptr %caller, ptr %request)
  %succeeded = icmp eq i64 %result, 0
  %flag = zext i1 %succeeded to i8
  ret i8 %flag
}

; Only the helper knows whether a sticky error is this thread's.
define internal i32 @last_error(ptr %stub, i1 %clears) nounwind {
entry:
  %request = alloca %request
  %thread = call ptr @this_thread()
  %failed = call i64 @control(i64 ${FAILED})
  %is_well = icmp eq i64 %failed, 0
  br i1 %is_well, label %read, label %ask
ask:
  call i64 @forward(ptr %stub, ptr null, ptr null, ptr %request)
  br label %read
read:
  %last_at = getelementptr %thread, ptr %thread, i32 0, i32 1
  %last = load i32, ptr %last_at
  %left = select i1 %clears, i32 0, i32 %last
  store i32 %left, ptr %last_at
  ret i32 %last
}

define internal i64 @control(i64 %index) nounwind {
entry:
  %words = load volatile ptr, ptr getelementptr (i8, ptr @state, i64 ${CONTROL})
  %exist = icmp ne ptr %words, null
  br i1 %exist, label %read, label %none
read:
  %place = getelementptr i64, ptr %words, i64 %index
  %word = load volatile i64, ptr %place
  ret i64 %word
none:
  ret i64 0
}

define i32 @warplift_get_error(ptr nest %stub) nounwind {
  %last = call i32 @last_error(ptr %stub, i1 true)
  ret i32 %last
}

define i32 @warplift_peek_error(ptr nest %stub) nounwind {
  %last = call i32 @last_error(ptr %stub, i1 false)
  ret i32 %last
}

; There is one device, and PyTorch asks for it several times in every operation.
define i64 @warplift_get_device(ptr nest %stub, ${WORDS}) nounwind {
${GATHER}
  %initialised = load volatile i64, ptr getelementptr (i8, ptr @state, i64 ${INITIALISED})
  %neither_is_zero = call i64 @llvm.umin.i64(i64 %initialised, i64 %a0)
  %is_known = icmp ne i64 %neither_is_zero, 0
  br i1 %is_known, label %answer, label %ask
answer:
  %device = inttoptr i64 %a0 to ptr
  store i32 0, ptr %device
  ret i64 0
ask:
  %result = call i64 @forward(ptr %stub, ptr null, ptr %caller, ptr %request)
  ret i64 %result
}

; For the pytest plugin. True if there were faults. A process that has no helper needs none for this.
define i32 @warplift_recover(ptr %text, i32 %room) nounwind {
entry:
  %request = alloca %request
  %initialised = load volatile i64, ptr getelementptr (i8, ptr @state, i64 ${INITIALISED})
  %has_begun = icmp ne i64 %initialised, 0
  br i1 %has_begun, label %ask, label %well
ask:
  %text_at = getelementptr %request, ptr %request, i32 0, i32 4, i32 0
  %room_at = getelementptr %request, ptr %request, i32 0, i32 4, i32 1
  %wide_room = zext i32 %room to i64
  store i64 ${RECOVER}, ptr %request
  store ptr %text, ptr %text_at
  store i64 %wide_room, ptr %room_at
  %thread = call ptr @this_thread()
  %result = call i64 @ask(ptr %thread, ptr %request)
  %had_faults = icmp eq i64 %result, 1
  br i1 %had_faults, label %forgive, label %well
forgive:
  %last_at = getelementptr %thread, ptr %thread, i32 0, i32 1
  store i32 0, ptr %last_at
  ret i32 1
well:
  ret i32 0
}

; Launches

; Posts the launch if this thread has a plan for it. Otherwise the helper checks it, and may leave one.
define internal i64 @launch(ptr %stub, ptr %request, i64 %function, <3 x i32> %grid, <3 x i32> %block, i64 %shared, i64 %stream, ptr %values) nounwind {
entry:
  %thread = call ptr @this_thread()
  %number = call i64 @number_of(ptr %stub)
  %narrow_number = trunc i64 %number to i32
  %padded = shufflevector <3 x i32> %block, <3 x i32> zeroinitializer, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %marked = insertelement <4 x i32> %padded, i32 %narrow_number, i32 3
  %pair = bitcast <4 x i32> %marked to <2 x i64>
  %block_xy = extractelement <2 x i64> %pair, i32 0
  %block_z = extractelement <2 x i64> %pair, i32 1
  %k0 = insertelement <6 x i64> poison, i64 %function, i32 0
  %k1 = insertelement <6 x i64> %k0, i64 %stream, i32 1
  %k2 = insertelement <6 x i64> %k1, i64 %shared, i32 2
  %k3 = insertelement <6 x i64> %k2, i64 %block_xy, i32 3
  %k4 = insertelement <6 x i64> %k3, i64 %block_z, i32 4
  ; After a library is unloaded, another's kernel may have the same address.
  %registered = load atomic i64, ptr @registered acquire, align 8
  %key = insertelement <6 x i64> %k4, i64 %registered, i32 5
  %stirred = mul <6 x i64> %key, <i64 1, i64 1021, i64 65521, i64 16777213, i64 251, i64 0>
  %sum = call i64 @llvm.vector.reduce.add.v6i64(<6 x i64> %stirred)
  %mixed = mul i64 %sum, u0x9E3779B97F4A7C15
  %slot = lshr i64 %mixed, 56
  %plan = getelementptr %thread, ptr %thread, i32 0, i32 4, i64 %slot
  %layout_at = getelementptr %plan, ptr %plan, i32 0, i32 1
  %key_at = getelementptr %plan, ptr %plan, i32 0, i32 2
  %planned = load <6 x i64>, ptr %key_at, align 8
  %layout = load ptr, ptr %layout_at
  %planned_epoch = load i64, ptr %plan
  %epoch = call i64 @control(i64 ${EPOCH})
  %each_same = icmp eq <6 x i64> %planned, %key
  %same = call i1 @llvm.vector.reduce.and.v6i1(<6 x i1> %each_same)
  %last_indices = sub <3 x i32> %grid, splat (i32 1)
  %each_fits = icmp ult <3 x i32> %last_indices, <i32 2147483647, i32 65535, i32 65535>
  %fits = call i1 @llvm.vector.reduce.and.v3i1(<3 x i1> %each_fits)
  %is_current = icmp eq i64 %planned_epoch, %epoch
  %is_filled = icmp ne ptr %layout, null
  %matches = and i1 %same, %fits
  %holds = and i1 %is_current, %is_filled
  %usable = and i1 %matches, %holds
  br i1 %usable, label %measure, label %ask
measure:
  %count = load i64, ptr %layout
  %size_at = getelementptr i64, ptr %layout, i32 1
  %size = load i64, ptr %size_at
  %has_values = icmp ne ptr %values, null
  %needs_none = icmp eq i64 %count, 0
  %can_pack = or i1 %has_values, %needs_none
  br i1 %can_pack, label %pack, label %ask
pack:
  %posted = call i64 @post(ptr %plan, <3 x i32> %grid, ptr %layout, i64 %count, i64 %size, ptr %values)
  %was_sent = icmp eq i64 %posted, 0
  br i1 %was_sent, label %end, label %ask
ask:
  store ptr null, ptr %layout_at
  store <6 x i64> %key, ptr %key_at, align 8
  %result = call i64 @forward(ptr %stub, ptr %plan, ptr null, ptr %request)
  ret i64 %result
end:
  ret i64 0
}

; A layout has the number of parameters and their total size, and then each one's offset and size.
define internal i64 @post(ptr %plan, <3 x i32> %grid, ptr %layout, i64 %count, i64 %size, ptr %values) nounwind {
entry:
  %post = alloca [${MOST_POST_BYTES} x i8], align 8
  %total = add i64 %size, ${POST_BYTES}
  call ptr @memset(ptr %post, i32 0, i64 %total)
  %grid_at = getelementptr i8, ptr %post, i64 8
  %parameters = getelementptr i8, ptr %post, i64 ${POST_BYTES}
  store ptr %plan, ptr %post
  store <3 x i32> %grid, ptr %grid_at, align 8
  br label %test
test:
  %index = phi i64 [ 0, %entry ], [ %following, %copy ]
  %more = icmp ult i64 %index, %count
  br i1 %more, label %copy, label %send
copy:
  %following = add i64 %index, 1
  %entry_at = getelementptr { i64, i64 }, ptr %layout, i64 %following
  %parameter = load { i64, i64 }, ptr %entry_at
  %offset = extractvalue { i64, i64 } %parameter, 0
  %bytes = extractvalue { i64, i64 } %parameter, 1
  %value_at = getelementptr ptr, ptr %values, i64 %index
  %value = load ptr, ptr %value_at
  %target = getelementptr i8, ptr %parameters, i64 %offset
  call ptr @memcpy(ptr %target, ptr %value, i64 %bytes)
  br label %test
send:
  call i32 @pthread_mutex_lock(ptr @posting_lock)
  %socket = load i32, ptr @posting
  %sent = call i1 @transfer(ptr @send, i32 %socket, ptr %post, i64 %total)
  call i32 @pthread_mutex_unlock(ptr @posting_lock)
  %status = select i1 %sent, i64 0, i64 ${UNKNOWN}
  ret i64 %status
}

; A `dim3` that is passed by value takes two words.
define internal <3 x i32> @dim3(ptr %request, i64 %word) nounwind {
  %place = getelementptr %request, ptr %request, i32 0, i32 4, i64 %word
  %sizes = load <3 x i32>, ptr %place, align 8
  ret <3 x i32> %sizes
}

define internal <3 x i32> @three(ptr %request, i64 %word) nounwind {
  %place = getelementptr %request, ptr %request, i32 0, i32 4, i64 %word
  %words = load <3 x i64>, ptr %place, align 8
  %sizes = trunc <3 x i64> %words to <3 x i32>
  ret <3 x i32> %sizes
}

; As cudaLaunchKernel.
define i64 @warplift_launch_runtime(ptr nest %stub, ${WORDS}) nounwind {
${GATHER}
  %grid = call <3 x i32> @dim3(ptr %request, i64 1)
  %block = call <3 x i32> @dim3(ptr %request, i64 3)
  %values = inttoptr i64 %a5 to ptr
  %result = call i64 @launch(ptr %stub, ptr %request, i64 %a0, <3 x i32> %grid, <3 x i32> %block, i64 %a6, i64 %a7, ptr %values)
  ret i64 %result
}

; As cuLaunchKernel.
define i64 @warplift_launch_driver(ptr nest %stub, ${WORDS}) nounwind {
${GATHER}
  %grid = call <3 x i32> @three(ptr %request, i64 1)
  %block = call <3 x i32> @three(ptr %request, i64 4)
  %shared = and i64 %a7, u0xFFFFFFFF
  %values = inttoptr i64 %a9 to ptr
  %result = call i64 @launch(ptr %stub, ptr %request, i64 %a0, <3 x i32> %grid, <3 x i32> %block, i64 %shared, i64 %a8, ptr %values)
  ret i64 %result
}

; Whether a launch's attributes only tune it.
define internal i1 @are_hints(ptr %attributes, i32 %count) nounwind {
entry:
  %exist = icmp ne ptr %attributes, null
  br label %test
test:
  %index = phi i32 [ 0, %entry ], [ %following, %look ]
  %all_seen = icmp eq i32 %index, %count
  %more = icmp ugt i1 %exist, %all_seen
  br i1 %more, label %look, label %end
look:
  %place = getelementptr [${ATTRIBUTE_BYTES} x i8], ptr %attributes, i32 %index
  %which = load i32, ptr %place
  %bounded = call i32 @llvm.umin.i32(i32 %which, i32 31)
  %bits = lshr i32 ${HINTS}, %bounded
  %is_hint = trunc i32 %bits to i1
  %following = add i32 %index, 1
  br i1 %is_hint, label %test, label %end
end:
  ret i1 %all_seen
}

; As cuLaunchKernelEx and cudaLaunchKernelExC. Only the runtime's size of shared memory has 64 bits.
define i64 @warplift_launch_configured(ptr nest %stub, ${WORDS}) nounwind {
${GATHER}
  %configuration = inttoptr i64 %a0 to ptr
  %is_given = icmp ne i64 %a0, 0
  br i1 %is_given, label %look, label %ask
look:
  %fields = load { [6 x i32], i64, i64, ptr, i32 }, ptr %configuration
  %attributes = extractvalue { [6 x i32], i64, i64, ptr, i32 } %fields, 4
  %first = extractvalue { [6 x i32], i64, i64, ptr, i32 } %fields, 3
  %is_plain = call i1 @are_hints(ptr %first, i32 %attributes)
  br i1 %is_plain, label %plain, label %ask
plain:
  %block_at = getelementptr i32, ptr %configuration, i32 3
  %grid = load <3 x i32>, ptr %configuration, align 4
  %block = load <3 x i32>, ptr %block_at, align 4
  %wide = extractvalue { [6 x i32], i64, i64, ptr, i32 } %fields, 1
  %stream = extractvalue { [6 x i32], i64, i64, ptr, i32 } %fields, 2
  %number = call i64 @number_of(ptr %stub)
  %after_driver = sub i64 %number, u0x10000
  %is_runtime = icmp ult i64 %after_driver, u0x20000  ; cuBLAS comes after the two runtimes
  %narrow = and i64 %wide, u0xFFFFFFFF
  %shared = select i1 %is_runtime, i64 %wide, i64 %narrow
  %values = inttoptr i64 %a2 to ptr
  %launched = call i64 @launch(ptr %stub, ptr %request, i64 %a1, <3 x i32> %grid, <3 x i32> %block, i64 %shared, i64 %stream, ptr %values)
  ret i64 %launched
ask:
  %result = call i64 @forward(ptr %stub, ptr null, ptr null, ptr %request)
  ret i64 %result
}

; The calls that nvcc generates

; The arguments of a launch may themselves launch kernels, so this is a stack.
define i32 @warplift_push_configuration(i64 %grid_xy, i32 %grid_z, i64 %block_xy, i32 %block_z, i64 %shared, ptr %stream) nounwind {
entry:
  %thread = call ptr @this_thread()
  %depth_at = getelementptr %thread, ptr %thread, i32 0, i32 2
  %depth = load i64, ptr %depth_at
  %deeper = add i64 %depth, 1
  store i64 %deeper, ptr %depth_at
  %slot = urem i64 %depth, 16  ; an exception may leave some behind
  %top = getelementptr %thread, ptr %thread, i32 0, i32 3, i64 %slot
  %a = insertvalue %configuration poison, i64 %grid_xy, 0
  %b = insertvalue %configuration %a, i32 %grid_z, 1
  %c = insertvalue %configuration %b, i64 %block_xy, 2
  %d = insertvalue %configuration %c, i32 %block_z, 3
  %e = insertvalue %configuration %d, i64 %shared, 4
  %f = insertvalue %configuration %e, ptr %stream, 5
  store %configuration %f, ptr %top
  ret i32 0
}

define i32 @warplift_pop_configuration(ptr %grid, ptr %block, ptr %shared, ptr %stream) nounwind {
entry:
  %thread = call ptr @this_thread()
  %depth_at = getelementptr %thread, ptr %thread, i32 0, i32 2
  %depth = load i64, ptr %depth_at
  %is_empty = icmp eq i64 %depth, 0
  br i1 %is_empty, label %missing, label %pop
pop:
  %shallower = sub i64 %depth, 1
  store i64 %shallower, ptr %depth_at
  %slot = urem i64 %shallower, 16
  %top = getelementptr %thread, ptr %thread, i32 0, i32 3, i64 %slot
  %block_at = getelementptr %configuration, ptr %top, i32 0, i32 2
  %shared_at = getelementptr %configuration, ptr %top, i32 0, i32 4
  %stream_at = getelementptr %configuration, ptr %top, i32 0, i32 5
  call ptr @memcpy(ptr %grid, ptr %top, i64 12)
  call ptr @memcpy(ptr %block, ptr %block_at, i64 12)
  call ptr @memcpy(ptr %shared, ptr %shared_at, i64 8)
  call ptr @memcpy(ptr %stream, ptr %stream_at, i64 8)
  ret i32 0
missing:
  %last_at = getelementptr %thread, ptr %thread, i32 0, i32 1
  store i32 ${MISSING_CONFIGURATION}, ptr %last_at
  ret i32 ${MISSING_CONFIGURATION}
}

; The handle goes only to a launch, which takes the host function's address as well.
define i32 @warplift_get_kernel(ptr %handle, ptr %function) nounwind {
  store ptr %function, ptr %handle
  ret i32 0
}

; Only the pages that are written take memory. The lock is held.
define internal ptr @registration_list() nounwind {
entry:
  %known = load ptr, ptr @registrations
  %exists = icmp ne ptr %known, null
  br i1 %exists, label %end, label %make
make:
  %made = call ptr @mmap(ptr null, i64 ${REGISTRATIONS_BYTES}, i32 3, i32 ${PRIVATE_ANONYMOUS}, i32 -1, i64 0)
  store ptr %made, ptr @registrations
  br label %end
end:
  %list = phi ptr [ %known, %entry ], [ %made, %make ]
  ret ptr %list
}

; These come before main(), by the thousand, so they are only noted. The helper reads them later.
; Gives the place where it noted the host's address.
define internal ptr @register(i64 %kind, ptr %handle, ptr %host, ptr %name) nounwind {
entry:
  call i32 @pthread_once(ptr @once, ptr @set_up)
  call i32 @pthread_mutex_lock(ptr @lock)
  %list = call ptr @registration_list()
  %count = load i64, ptr @registered
  %has_room = icmp ult i64 %count, ${MOST_REGISTRATIONS}
  br i1 %has_room, label %note, label %end
note:
  %a = insertvalue { i64, ptr, ptr, ptr } poison, i64 %kind, 0
  %b = insertvalue { i64, ptr, ptr, ptr } %a, ptr %handle, 1
  %c = insertvalue { i64, ptr, ptr, ptr } %b, ptr %host, 2
  %d = insertvalue { i64, ptr, ptr, ptr } %c, ptr %name, 3
  %place = getelementptr { i64, ptr, ptr, ptr }, ptr %list, i64 %count
  store { i64, ptr, ptr, ptr } %d, ptr %place
  %more = add i64 %count, 1
  store atomic i64 %more, ptr @registered release, align 8
  br label %end
end:
  call i32 @pthread_mutex_unlock(ptr @lock)
  %host_at = getelementptr { i64, ptr, ptr, ptr }, ptr %list, i64 %count, i32 2
  ret ptr %host_at
}

define ptr @warplift_register_fatbin(ptr %wrapper) nounwind {
  %handle = call ptr @register(i64 ${FATBIN}, ptr null, ptr %wrapper, ptr null)
  ret ptr %handle
}

define void @warplift_register_function(ptr %handle, ptr %host, ptr %unused, ptr %name) nounwind {
  call ptr @register(i64 ${FUNCTION}, ptr %handle, ptr %host, ptr %name)
  ret void
}

define void @warplift_register_variable(ptr %handle, ptr %host, ptr %unused, ptr %name) nounwind {
  call ptr @register(i64 ${VARIABLE}, ptr %handle, ptr %host, ptr %name)
  ret void
}

define void @warplift_register_managed(ptr %handle, ptr %host, ptr %unused, ptr %name) nounwind {
  call ptr @register(i64 ${MANAGED}, ptr %handle, ptr %host, ptr %name)
  ret void
}

define void @warplift_unregister(ptr %handle) nounwind {
  call ptr @register(i64 ${UNLOADED}, ptr %handle, ptr null, ptr null)
  ret void
}

define void @warplift_end_registration() nounwind {
  ret void
}
