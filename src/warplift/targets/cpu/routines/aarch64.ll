; Threads inherit their creator's float modes, and loading a -ffast-math library changes those.
define internal void @reset_floats() alwaysinline #0 {
  call void @llvm.aarch64.set.fpcr(i64 0)
  ret void
}
