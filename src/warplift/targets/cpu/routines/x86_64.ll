; Threads inherit their creator's float modes, and loading a -ffast-math library changes those.
define internal void @reset_floats() alwaysinline #0 {
  %modes = alloca i32
  store i32 u0x1F80, ptr %modes
  call void @llvm.x86.sse.ldmxcsr(ptr %modes)
  ret void
}
