; Lua functions that move numbers between Lua and memory.
;
; Addresses are Lua integers, which arrays.lua and tables.py vouch for. A kind is 0 to 3 for i8 to
; i64, 4 to 7 for u8 to u64, 8 to 10 for f16 to f64, and 11 for a boolean. A tag is one of
; interpreter.py's. The indices -1001001 and -1001002 are a closure's first two upvalues, and so on.
;
; Calls of Lua's C interface, several for each element, would take most of the time. So numbers are
; read and written where they lie, in these beginnings of Lua 5.4's own structures. Numbers mean
; nothing to the collector. native.py checks the layouts before any use.

%Value = type {i64, i8} ; its bits, and its type: 3 for an integer, 19 for a float
%State = type {ptr, i32, ptr} ; last, the top of the stack
%Table = type {ptr, i8, i8, i8, i8, i32, ptr, ptr, ptr} ; see @listed, @only_listed and @nodes
%Node = type {i64, i8, i8, i32, i64} ; a value's bits and type, a key's type, a link, the key's bits

declare i32 @lua_gettop(ptr)
declare void @lua_settop(ptr, i32)
declare void @lua_pushvalue(ptr, i32)
declare void @lua_rotate(ptr, i32, i32)
declare i64 @lua_tointegerx(ptr, i32, ptr)
declare ptr @lua_touserdata(ptr, i32)
declare ptr @lua_topointer(ptr, i32)
declare void @lua_pushnil(ptr)
declare void @lua_pushboolean(ptr, i32)
declare void @lua_pushinteger(ptr, i64)
declare void @lua_pushnumber(ptr, double)
declare void @lua_pushcclosure(ptr, ptr, i32)
declare ptr @lua_newuserdatauv(ptr, i64, i32)
declare void @lua_createtable(ptr, i32, i32)
declare i32 @lua_rawgeti(ptr, i32, i64)
declare i32 @lua_rawget(ptr, i32)
declare i64 @lua_rawlen(ptr, i32)
declare i32 @lua_next(ptr, i32)
declare i32 @lua_getmetatable(ptr, i32)
declare i32 @luaL_getmetafield(ptr, i32, ptr)
declare i32 @lua_pcallk(ptr, i32, i32, i32, i64, ptr)
declare i32 @lua_error(ptr)

define internal i64 @integer(ptr %L, i32 %index) {
  %x = call i64 @lua_tointegerx(ptr %L, i32 %index, ptr null)
  ret i64 %x
}

define internal ptr @address(ptr %L, i32 %index) {
  %x = call i64 @lua_tointegerx(ptr %L, i32 %index, ptr null)
  %address = inttoptr i64 %x to ptr
  ret ptr %address
}

; The value at a negative index of the stack.
define internal %Value @from_top(ptr %L, i64 %index) alwaysinline {
  %top.at = getelementptr %State, ptr %L, i64 0, i32 2
  %top = load ptr, ptr %top.at
  %at = getelementptr %Value, ptr %top, i64 %index
  %value = load %Value, ptr %at
  ret %Value %value
}

; One element

; A half's fields, moved to a double's places, are its value but for the exponent's bias.
define internal double @from_half(i16 %half) {
  %wide = sext i16 %half to i64
  %moved = shl i64 %wide, 42
  %fields = and i64 %moved, u0x81FFFC0000000000
  %small = bitcast i64 %fields to double
  %finite = fmul double %small, 0x7EF0000000000000 ; 2^1008
  %filled = or i64 %fields, u0x7FF0000000000000
  %special = bitcast i64 %filled to double
  %exponent = and i16 %half, u0x7C00
  %is_special = icmp eq i16 %exponent, u0x7C00
  %x = select i1 %is_special, double %special, double %finite
  ret double %x
}

; Adding 2^42 times its power of two rounds a number once, and leaves a half's digits at the end.
define internal i16 @to_half(double %x) {
  %bits = bitcast double %x to i64
  %size = and i64 %bits, u0x7FFFFFFFFFFFFFFF
  %held = call i64 @llvm.umin.i64(i64 %size, i64 u0x40F0000000000000) ; 2^16 becomes infinity
  %own_exponent = lshr i64 %held, 52
  %exponent = call i64 @llvm.umax.i64(i64 %own_exponent, i64 1009) ; that of the subnormals
  %raised = add i64 %exponent, 42
  %large_bits = shl i64 %raised, 52
  %large = bitcast i64 %large_bits to double
  %magnitude = bitcast i64 %held to double
  %sum = fadd double %magnitude, %large
  %digits = bitcast double %sum to i64
  %steps = sub i64 %exponent, 1009
  %base = shl i64 %steps, 10
  %rounded = add i64 %base, %digits
  %is_nan = fcmp uno double %x, %x
  %unsigned = select i1 %is_nan, i64 u0x7E00, i64 %rounded
  %top = lshr i64 %bits, 48
  %sign = and i64 %top, u0x8000
  %signed = or i64 %unsigned, %sign
  %half = trunc i64 %signed to i16
  ret i16 %half
}

; Pushes an element, unless it is a u64 that no Lua integer holds.
define internal i1 @push(ptr %L, ptr %at, i64 %kind) alwaysinline {
  switch i64 %kind, label %boolean [
    i64 0, label %i8   i64 1, label %i16  i64 2, label %i32  i64 3, label %i64
    i64 4, label %u8   i64 5, label %u16  i64 6, label %u32  i64 7, label %u64
    i64 8, label %f16  i64 9, label %f32  i64 10, label %f64 ]
i8:
  %i8.bits = load i8, ptr %at
  %i8.x = sext i8 %i8.bits to i64
  br label %integer
i16:
  %i16.bits = load i16, ptr %at, align 1
  %i16.x = sext i16 %i16.bits to i64
  br label %integer
i32:
  %i32.bits = load i32, ptr %at, align 1
  %i32.x = sext i32 %i32.bits to i64
  br label %integer
i64:
  %i64.x = load i64, ptr %at, align 1
  br label %integer
u8:
  %u8.bits = load i8, ptr %at
  %u8.x = zext i8 %u8.bits to i64
  br label %integer
u16:
  %u16.bits = load i16, ptr %at, align 1
  %u16.x = zext i16 %u16.bits to i64
  br label %integer
u32:
  %u32.bits = load i32, ptr %at, align 1
  %u32.x = zext i32 %u32.bits to i64
  br label %integer
u64:
  %u64.x = load i64, ptr %at, align 1
  %is_big = icmp slt i64 %u64.x, 0
  br i1 %is_big, label %big, label %integer
big:
  ret i1 false
integer:
  %whole = phi i64 [%i8.x, %i8], [%i16.x, %i16], [%i32.x, %i32], [%i64.x, %i64],
                   [%u8.x, %u8], [%u16.x, %u16], [%u32.x, %u32], [%u64.x, %u64]
  call void @lua_pushinteger(ptr %L, i64 %whole)
  ret i1 true
f16:
  %f16.bits = load i16, ptr %at, align 1
  %f16.x = call double @from_half(i16 %f16.bits)
  br label %float
f32:
  %f32.single = load float, ptr %at, align 1
  %f32.x = fpext float %f32.single to double
  br label %float
f64:
  %f64.x = load double, ptr %at, align 1
  br label %float
float:
  %real = phi double [%f16.x, %f16], [%f32.x, %f32], [%f64.x, %f64]
  call void @lua_pushnumber(ptr %L, double %real)
  ret i1 true
boolean:
  %byte = load i8, ptr %at
  %truth = zext i8 %byte to i32
  call void @lua_pushboolean(ptr %L, i32 %truth)
  ret i1 true
}

; The least integer of each kind, and how far above it the greatest is.
@least = internal constant [8 x i64]
  [i64 -128, i64 -32768, i64 -2147483648, i64 0, i64 0, i64 0, i64 0, i64 0]
@span = internal constant [4 x i64] [i64 255, i64 65535, i64 4294967295, i64 -1]

; Stores the last argument, if it is of the kind's type and fits.
define internal i1 @put(ptr %L, ptr %at, i64 %kind) alwaysinline {
  %exact = alloca i32
  %value = call %Value @from_top(ptr %L, i64 -1)
  %bits = extractvalue %Value %value, 0
  %type = extractvalue %Value %value, 1
  %wants_boolean = icmp eq i64 %kind, 11
  br i1 %wants_boolean, label %wanting_boolean, label %wanting_number
wanting_boolean:
  switch i8 %type, label %refused [i8 1, label %boolean  i8 17, label %boolean]
wanting_number:
  %wants_integer = icmp ult i64 %kind, 8
  switch i8 %type, label %refused [i8 3, label %given_integer  i8 19, label %given_float]
given_integer:
  %converted = sitofp i64 %bits to double
  br i1 %wants_integer, label %integer, label %float
given_float:
  %given = bitcast i64 %bits to double
  br i1 %wants_integer, label %if_whole, label %float
if_whole:
  %whole = call i64 @lua_tointegerx(ptr %L, i32 -1, ptr %exact)
  %exact.flag = load i32, ptr %exact
  %is_exact = icmp ne i32 %exact.flag, 0
  br i1 %is_exact, label %integer, label %refused
integer:
  %x = phi i64 [%bits, %given_integer], [%whole, %if_whole]
  %width = and i64 %kind, 3
  %least.at = getelementptr i64, ptr @least, i64 %kind
  %least = load i64, ptr %least.at
  %span.at = getelementptr i64, ptr @span, i64 %width
  %span = load i64, ptr %span.at
  %above = sub i64 %x, %least
  %fits = icmp ule i64 %above, %span
  br i1 %fits, label %fitting, label %refused
fitting:
  switch i64 %width, label %i64 [i64 0, label %i8  i64 1, label %i16  i64 2, label %i32]
i8:
  %i8.x = trunc i64 %x to i8
  store i8 %i8.x, ptr %at
  ret i1 true
i16:
  %i16.x = trunc i64 %x to i16
  store i16 %i16.x, ptr %at, align 1
  ret i1 true
i32:
  %i32.x = trunc i64 %x to i32
  store i32 %i32.x, ptr %at, align 1
  ret i1 true
i64:
  store i64 %x, ptr %at, align 1
  ret i1 true
float:
  %real = phi double [%converted, %given_integer], [%given, %given_float]
  switch i64 %kind, label %f64 [i64 8, label %f16  i64 9, label %f32]
f16:
  %f16.x = call i16 @to_half(double %real)
  store i16 %f16.x, ptr %at, align 1
  ret i1 true
f32:
  %f32.x = fptrunc double %real to float
  store float %f32.x, ptr %at, align 1
  ret i1 true
f64:
  store double %real, ptr %at, align 1
  ret i1 true
boolean:
  %byte = lshr i8 %type, 4
  store i8 %byte, ptr %at
  ret i1 true
refused:
  ret i1 false
}

; load(address, kind) gives the element, or nothing.
define i32 @warplift_load(ptr %L) {
  %at = call ptr @address(ptr %L, i32 1)
  %kind = call i64 @integer(ptr %L, i32 2)
  %pushed = call i1 @push(ptr %L, ptr %at, i64 %kind)
  %results = zext i1 %pushed to i32
  ret i32 %results
}

; store(address, kind, value) gives whether it did.
define i32 @warplift_store(ptr %L) {
  %at = call ptr @address(ptr %L, i32 1)
  %kind = call i64 @integer(ptr %L, i32 2)
  %stored = call i1 @put(ptr %L, ptr %at, i64 %kind)
  %truth = zext i1 %stored to i32
  call void @lua_pushboolean(ptr %L, i32 %truth)
  ret i32 1
}

; Calls, and memory

; Calls a function with this one's arguments. An error is raised again from here, so that a
; traceback shows nothing of what lay beyond.
define internal i32 @pass_on(ptr %L, i32 %function) {
  %count = call i32 @lua_gettop(ptr %L)
  call void @lua_pushvalue(ptr %L, i32 %function)
  call void @lua_rotate(ptr %L, i32 1, i32 1)
  %status = call i32 @lua_pcallk(ptr %L, i32 %count, i32 -1, i32 0, i64 0, ptr null)
  %fine = icmp eq i32 %status, 0
  br i1 %fine, label %returned, label %failed
returned:
  %results = call i32 @lua_gettop(ptr %L)
  ret i32 %results
failed:
  %never = call i32 @lua_error(ptr %L)
  ret i32 %never
}

define internal i32 @wrapped(ptr %L) {
  %results = call i32 @pass_on(ptr %L, i32 -1001001)
  ret i32 %results
}

; wrap(f) gives f as a C function, whose caller stays on the stack even in a tail call.
define i32 @warplift_wrap(ptr %L) {
  call void @lua_pushcclosure(ptr %L, ptr @wrapped, i32 1)
  ret i32 1
}

; buffer(size) gives a userdata of zeros, and its address.
define i32 @warplift_buffer(ptr %L) {
  %size = call i64 @integer(ptr %L, i32 1)
  %buffer = call ptr @lua_newuserdatauv(ptr %L, i64 %size, i32 0)
  call void @llvm.memset.p0.i64(ptr %buffer, i8 0, i64 %size, i1 false)
  %address = ptrtoint ptr %buffer to i64
  call void @lua_pushinteger(ptr %L, i64 %address)
  ret i32 2
}

; copy(to, from, size)
define i32 @warplift_copy(ptr %L) {
  %to = call ptr @address(ptr %L, i32 1)
  %from = call ptr @address(ptr %L, i32 2)
  %size = call i64 @integer(ptr %L, i32 3)
  call void @llvm.memmove.p0.p0.i64(ptr %to, ptr %from, i64 %size, i1 false)
  ret i32 0
}

; Arrays with one axis

%Vector = type {ptr, i64, i64, i64} ; the address, the length, an element's size, and the kind

; Gives the address and kind of the element whose index is at this place on the stack, or null.
define internal {ptr, i64} @element(ptr %L, i64 %place) alwaysinline {
  %key = call %Value @from_top(ptr %L, i64 %place)
  %index = extractvalue %Value %key, 0
  %type = extractvalue %Value %key, 1
  %upvalue = call ptr @lua_touserdata(ptr %L, i32 -1001001)
  %vector = load %Vector, ptr %upvalue
  %start = extractvalue %Vector %vector, 0
  %length = extractvalue %Vector %vector, 1
  %size = extractvalue %Vector %vector, 2
  %kind = extractvalue %Vector %vector, 3
  %before = sub i64 %index, 1
  %is_integer = icmp eq i8 %type, 3
  %in_range = icmp ult i64 %before, %length
  %exists = and i1 %is_integer, %in_range
  %offset = mul i64 %before, %size
  %at = getelementptr i8, ptr %start, i64 %offset
  %found = select i1 %exists, ptr %at, ptr null
  %first = insertvalue {ptr, i64} poison, ptr %found, 0
  %both = insertvalue {ptr, i64} %first, i64 %kind, 1
  ret {ptr, i64} %both
}

define internal i32 @get(ptr %L) {
  %element = call {ptr, i64} @element(ptr %L, i64 -1)
  %at = extractvalue {ptr, i64} %element, 0
  %kind = extractvalue {ptr, i64} %element, 1
  %exists = icmp ne ptr %at, null
  br i1 %exists, label %found, label %unusual
found:
  %pushed = call i1 @push(ptr %L, ptr %at, i64 %kind)
  br i1 %pushed, label %done, label %unusual
done:
  ret i32 1
unusual:
  %results = call i32 @pass_on(ptr %L, i32 -1001002)
  ret i32 %results
}

define internal i32 @set(ptr %L) {
  %element = call {ptr, i64} @element(ptr %L, i64 -2)
  %at = extractvalue {ptr, i64} %element, 0
  %kind = extractvalue {ptr, i64} %element, 1
  %exists = icmp ne ptr %at, null
  br i1 %exists, label %found, label %unusual
found:
  %stored = call i1 @put(ptr %L, ptr %at, i64 %kind)
  br i1 %stored, label %done, label %unusual
done:
  ret i32 0
unusual:
  %results = call i32 @pass_on(ptr %L, i32 -1001002)
  ret i32 %results
}

; The third upvalue has the views that are held. The fourth has each field's name, offset and kind.
define internal i32 @set_record(ptr %L) {
entry:
  %record = alloca [256 x i8], align 8 ; so that a failure changes nothing
  %element = call {ptr, i64} @element(ptr %L, i64 -2)
  %at = extractvalue {ptr, i64} %element, 0
  %source = call %Value @from_top(ptr %L, i64 -1)
  %type = extractvalue %Value %source, 1
  %exists = icmp ne ptr %at, null
  %is_table = icmp eq i8 %type, 69
  %may_do = and i1 %exists, %is_table
  br i1 %may_do, label %found, label %unusual
found:
  %index = call i64 @integer(ptr %L, i32 2)
  %holder = call i32 @lua_rawgeti(ptr %L, i32 -1001003, i64 %index)
  %metatable = call i32 @lua_getmetatable(ptr %L, i32 3)
  %length = call i64 @lua_rawlen(ptr %L, i32 3)
  %either = or i32 %holder, %metatable
  %is_plain = icmp eq i32 %either, 0
  %is_record = icmp eq i64 %length, 0
  %is_usual = and i1 %is_plain, %is_record
  %upvalue = call ptr @lua_touserdata(ptr %L, i32 -1001001)
  %vector = load %Vector, ptr %upvalue
  %size = extractvalue %Vector %vector, 2
  call void @llvm.memset.p0.i64(ptr %record, i8 0, i64 %size, i1 false)
  %listed = call {ptr, i64} @listed(ptr %L, i32 -1001004)
  %fields = extractvalue {ptr, i64} %listed, 0
  %count = extractvalue {ptr, i64} %listed, 1
  br i1 %is_usual, label %field, label %unusual
field:
  %before = phi i64 [0, %found], [%after, %stored]
  %after = add i64 %before, 3
  %name.index = add i64 %before, 1
  %name.at = getelementptr %Value, ptr %fields, i64 %before
  %offset.at = getelementptr %Value, ptr %name.at, i64 1
  %offset = load i64, ptr %offset.at
  %kind.at = getelementptr %Value, ptr %name.at, i64 2
  %kind = load i64, ptr %kind.at
  call i32 @lua_rawgeti(ptr %L, i32 -1001004, i64 %name.index)
  call i32 @lua_rawget(ptr %L, i32 3)
  %slot = getelementptr i8, ptr %record, i64 %offset
  %fits = call i1 @put(ptr %L, ptr %slot, i64 %kind)
  call void @lua_settop(ptr %L, i32 3)
  br i1 %fits, label %stored, label %unusual
stored:
  %goes_on = icmp slt i64 %after, %count
  br i1 %goes_on, label %field, label %done
done:
  call void @llvm.memcpy.p0.p0.i64(ptr %at, ptr %record, i64 %size, i1 false)
  ret i32 0
unusual:
  call void @lua_settop(ptr %L, i32 3)
  %results = call i32 @pass_on(ptr %L, i32 -1001002)
  ret i32 %results
}

; Pushes a %Vector of the first four arguments.
define internal void @push_vector(ptr %L) {
  %start = call ptr @address(ptr %L, i32 1)
  %length = call i64 @integer(ptr %L, i32 2)
  %size = call i64 @integer(ptr %L, i32 3)
  %kind = call i64 @integer(ptr %L, i32 4)
  %one = insertvalue %Vector poison, ptr %start, 0
  %two = insertvalue %Vector %one, i64 %length, 1
  %three = insertvalue %Vector %two, i64 %size, 2
  %vector = insertvalue %Vector %three, i64 %kind, 3
  %upvalue = call ptr @lua_newuserdatauv(ptr %L, i64 32, i32 0)
  store %Vector %vector, ptr %upvalue
  ret void
}

; records(address, length, size, 0, assign, held, fields) gives a __newindex for records that have
; only scalars, in at most 256 bytes. It leaves all but the usual case to `assign`.
define i32 @warplift_records(ptr %L) {
  call void @push_vector(ptr %L)
  call void @lua_rotate(ptr %L, i32 5, i32 1)
  call void @lua_pushcclosure(ptr %L, ptr @set_record, i32 4)
  ret i32 1
}

; vector(address, length, size, kind, index, assign) gives an __index and a __newindex for scalars,
; which leave all but the usual case to the two functions.
define i32 @warplift_vector(ptr %L) {
  call void @push_vector(ptr %L)
  call void @lua_pushvalue(ptr %L, i32 7)
  call void @lua_pushvalue(ptr %L, i32 5)
  call void @lua_pushcclosure(ptr %L, ptr @get, i32 2)
  call void @lua_pushvalue(ptr %L, i32 7)
  call void @lua_pushvalue(ptr %L, i32 6)
  call void @lua_pushcclosure(ptr %L, ptr @set, i32 2)
  ret i32 2
}
