; Lua functions that read and make plain tables in bulk. This file goes on from native.ll.

; Gives the array in which a table keeps its first elements, and how many of them are surely there.
define internal {ptr, i64} @listed(ptr %L, i32 %index) alwaysinline {
  %table = call ptr @lua_topointer(ptr %L, i32 %index)
  %fields = load %Table, ptr %table
  %limit = extractvalue %Table %fields, 5
  %array = extractvalue %Table %fields, 6
  %count = zext i32 %limit to i64
  %first = insertvalue {ptr, i64} poison, ptr %array, 0
  %both = insertvalue {ptr, i64} %first, i64 %count, 1
  ret {ptr, i64} %both
}

; Whether a table has no hash part, so that all its entries are in that array.
define internal i1 @only_listed(ptr %L, i32 %index) alwaysinline {
  %table = call ptr @lua_topointer(ptr %L, i32 %index)
  %fields = load %Table, ptr %table
  %last_free = extractvalue %Table %fields, 8
  %has_none = icmp eq ptr %last_free, null
  ret i1 %has_none
}

; has_more(table, length) gives whether it has more entries than `length`, given that it has all of
; those from 1 to `length`.
define i32 @warplift_has_more(ptr %L) {
entry:
  %length = call i64 @integer(ptr %L, i32 2)
  %is_listed = call i1 @only_listed(ptr %L, i32 1)
  %has_some = icmp sgt i64 %length, 0
  %can_skip = and i1 %is_listed, %has_some
  br i1 %can_skip, label %if_present, label %from_start
if_present:
  %type = call i32 @lua_rawgeti(ptr %L, i32 1, i64 %length)
  call void @lua_settop(ptr %L, i32 2)
  %is_present = icmp ne i32 %type, 0
  br i1 %is_present, label %from_end, label %from_start
from_end: ; `next` goes through the array in order
  call void @lua_pushinteger(ptr %L, i64 %length)
  br label %loop
from_start:
  call void @lua_pushnil(ptr %L)
  br label %loop
loop:
  %count = phi i64 [%length, %from_end], [0, %from_start], [%more, %found]
  %next = call i32 @lua_next(ptr %L, i32 1)
  %has_next = icmp ne i32 %next, 0
  %has_room = icmp slt i64 %count, %length
  %goes_on = and i1 %has_next, %has_room
  br i1 %goes_on, label %found, label %done
found:
  call void @lua_settop(ptr %L, i32 3)
  %more = add i64 %count, 1
  br label %loop
done:
  call void @lua_pushboolean(ptr %L, i32 %next)
  ret i32 1
}

; Gives the hash part of a table that is at an index of the first argument, and its size.
define internal {ptr, i64} @nodes(ptr %L, i64 %index) {
  call i32 @lua_rawgeti(ptr %L, i32 1, i64 %index)
  %table = call ptr @lua_topointer(ptr %L, i32 -1)
  call void @lua_settop(ptr %L, i32 -2)
  %fields = load %Table, ptr %table
  %logarithm = extractvalue %Table %fields, 4
  %nodes = extractvalue %Table %fields, 7
  %shift = zext i8 %logarithm to i64
  %count = shl i64 1, %shift
  %first = insertvalue {ptr, i64} poison, ptr %nodes, 0
  %both = insertvalue {ptr, i64} %first, i64 %count, 1
  ret {ptr, i64} %both
}

; next_unlike(records, index, last) gives the next index whose record may have a name that the one
; at `index` lacks, or nothing. Records from one constructor have their keys in the same nodes.
define i32 @warplift_next_unlike(ptr %L) {
entry:
  %start = call i64 @integer(ptr %L, i32 2)
  %last = call i64 @integer(ptr %L, i32 3)
  %model = call {ptr, i64} @nodes(ptr %L, i64 %start)
  %model.nodes = extractvalue {ptr, i64} %model, 0
  %model.count = extractvalue {ptr, i64} %model, 1
  br label %loop
loop:
  %before = phi i64 [%start, %entry], [%index, %same]
  %index = add i64 %before, 1
  %goes_on = icmp slt i64 %before, %last
  br i1 %goes_on, label %fetch, label %done
fetch:
  %own = call {ptr, i64} @nodes(ptr %L, i64 %index)
  %own.nodes = extractvalue {ptr, i64} %own, 0
  %own.count = extractvalue {ptr, i64} %own, 1
  %same_size = icmp eq i64 %own.count, %model.count
  br i1 %same_size, label %node, label %unlike
node:
  %n = phi i64 [0, %fetch], [%following, %same]
  %own.at = getelementptr %Node, ptr %own.nodes, i64 %n
  %own.node = load %Node, ptr %own.at
  %own.type = extractvalue %Node %own.node, 1
  %own.basic = and i8 %own.type, 15
  %is_empty = icmp eq i8 %own.basic, 0
  br i1 %is_empty, label %same, label %used
used:
  %model.at = getelementptr %Node, ptr %model.nodes, i64 %n
  %model.node = load %Node, ptr %model.at
  %model.type = extractvalue %Node %model.node, 1
  %model.basic = and i8 %model.type, 15
  %model.used = icmp ne i8 %model.basic, 0
  %own.key_type = extractvalue %Node %own.node, 2
  %model.key_type = extractvalue %Node %model.node, 2
  %same_type = icmp eq i8 %own.key_type, %model.key_type
  %own.key = extractvalue %Node %own.node, 4
  %model.key = extractvalue %Node %model.node, 4
  %same_bits = icmp eq i64 %own.key, %model.key
  %same_key = and i1 %same_type, %same_bits
  %is_known = and i1 %model.used, %same_key
  br i1 %is_known, label %same, label %unlike
same:
  %following = add i64 %n, 1
  %has_more = icmp slt i64 %following, %own.count
  br i1 %has_more, label %node, label %loop
unlike:
  call void @lua_pushinteger(ptr %L, i64 %index)
  ret i32 1
done:
  ret i32 0
}

@eq = internal constant [5 x i8] c"__eq\00"

; The flags of frontends/lua/data.py, for the identity of the table on top of the stack.
define internal i64 @flags(ptr %L) {
  %found = call i32 @lua_getmetatable(ptr %L, i32 -1)
  %place = sub i32 -1, %found
  %type = call i32 @luaL_getmetafield(ptr %L, i32 %place, ptr @eq)
  %has_metatable = icmp ne i32 %found, 0
  %has_eq = icmp ne i32 %type, 0
  %without_eq = select i1 %has_metatable, i64 2, i64 0
  %flags = select i1 %has_eq, i64 3, i64 %without_eq
  ret i64 %flags
}

; read(list, length, tags, bits, key) writes a byte and a word for each element, or with a key, for
; that field of each. A table's word is its address, with its flags.
define i32 @warplift_read(ptr %L) {
entry:
  %length = call i64 @integer(ptr %L, i32 2)
  %tags = call ptr @address(ptr %L, i32 3)
  %words = call ptr @address(ptr %L, i32 4)
  %listed = call {ptr, i64} @listed(ptr %L, i32 1)
  %array = extractvalue {ptr, i64} %listed, 0
  %count = extractvalue {ptr, i64} %listed, 1
  %arguments = call i32 @lua_gettop(ptr %L)
  %has_key = icmp eq i32 %arguments, 5
  %near_count = select i1 %has_key, i64 0, i64 %count
  br label %loop
loop:
  %before = phi i64 [0, %entry], [%index, %write]
  %index = add i64 %before, 1
  %goes_on = icmp slt i64 %before, %length
  br i1 %goes_on, label %fetch, label %done
fetch:
  %is_listed = icmp slt i64 %before, %near_count
  br i1 %is_listed, label %near, label %far
near:
  %at = getelementptr %Value, ptr %array, i64 %before
  %near.value = load %Value, ptr %at
  %near.type = extractvalue %Value %near.value, 1
  %is_table = icmp eq i8 %near.type, 69
  br i1 %is_table, label %far, label %fetched
far:
  call void @lua_settop(ptr %L, i32 %arguments)
  call i32 @lua_rawgeti(ptr %L, i32 1, i64 %index)
  br i1 %has_key, label %field, label %pushed
field:
  call void @lua_pushvalue(ptr %L, i32 5)
  call i32 @lua_rawget(ptr %L, i32 6)
  br label %pushed
pushed:
  %far.value = call %Value @from_top(ptr %L, i64 -1)
  br label %fetched
fetched:
  %value = phi %Value [%near.value, %near], [%far.value, %pushed]
  %own = extractvalue %Value %value, 0
  %type = extractvalue %Value %value, 1
  switch i8 %type, label %other [
    i8 3, label %integer  i8 19, label %float  i8 1, label %boolean  i8 17, label %boolean
    i8 69, label %table ]
integer:
  br label %write
float:
  br label %write
boolean:
  %truth = lshr i8 %type, 4
  %truth.bits = zext i8 %truth to i64
  br label %write
table:
  %flags = call i64 @flags(ptr %L)
  %identity = or i64 %own, %flags
  br label %write
other:
  %basic = and i8 %type, 15
  %is_nil = icmp eq i8 %basic, 0
  %other.tag = select i1 %is_nil, i8 1, i8 32
  br label %write
write:
  %tag = phi i8 [2, %boolean], [4, %integer], [8, %float], [16, %table], [%other.tag, %other]
  %bits = phi i64 [%truth.bits, %boolean], [%own, %integer], [%own, %float], [%identity, %table],
                  [0, %other]
  %tag.at = getelementptr i8, ptr %tags, i64 %before
  store i8 %tag, ptr %tag.at
  %bits.at = getelementptr i64, ptr %words, i64 %before
  store i64 %bits, ptr %bits.at
  br label %loop
done:
  ret i32 0
}

; list(length, tags, bits) is the reverse, for numbers, booleans and nils. `length` is below 2^31.
define i32 @warplift_list(ptr %L) {
entry:
  %length = call i64 @integer(ptr %L, i32 1)
  %tags = call ptr @address(ptr %L, i32 2)
  %words = call ptr @address(ptr %L, i32 3)
  %room = trunc i64 %length to i32
  call void @lua_createtable(ptr %L, i32 %room, i32 0)
  %listed = call {ptr, i64} @listed(ptr %L, i32 -1)
  %array = extractvalue {ptr, i64} %listed, 0
  %count = extractvalue {ptr, i64} %listed, 1
  br label %loop
loop:
  %before = phi i64 [0, %entry], [%index, %fetch], [%index, %write]
  %index = add i64 %before, 1
  %goes_on = icmp slt i64 %before, %count
  br i1 %goes_on, label %fetch, label %done
fetch:
  %tag.at = getelementptr i8, ptr %tags, i64 %before
  %tag = load i8, ptr %tag.at
  %bits.at = getelementptr i64, ptr %words, i64 %before
  %bits = load i64, ptr %bits.at
  switch i8 %tag, label %loop [i8 2, label %boolean  i8 4, label %integer  i8 8, label %float]
boolean:
  %is_true = icmp ne i64 %bits, 0
  %truth = select i1 %is_true, i8 17, i8 1
  br label %write
integer:
  br label %write
float:
  br label %write
write:
  %type = phi i8 [%truth, %boolean], [3, %integer], [19, %float]
  %at = getelementptr %Value, ptr %array, i64 %before
  store i64 %bits, ptr %at
  %type.at = getelementptr %Value, ptr %at, i64 0, i32 1
  store i8 %type, ptr %type.at
  br label %loop
done:
  ret i32 1
}
