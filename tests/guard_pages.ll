; An allocator that puts guards around each buffer. guard_pages.py fills in the constants.
;
; A mapping is a page that holds its length and the buffer's size, a guard, the data and a guard.

declare ptr @mmap(ptr, i64, i32, i32, i32, i64)
declare i32 @mprotect(ptr, i64, i32)
declare i32 @munmap(ptr, i64)

; Freed mappings with one page of data, since system calls would take a third of a fuzzer's time.
@spares = internal global [32 x ptr] zeroinitializer

; Exchanges along the spares until one is put among them, or for null until one is taken.
define internal ptr @trade(ptr %given) {
entry:
  %takes = icmp eq ptr %given, null
  br label %try
try:
  %i = phi i64 [0, %entry], [%next, %try]
  %held = phi ptr [%given, %entry], [%found, %try]
  %place = getelementptr ptr, ptr @spares, i64 %i
  %found = atomicrmw xchg ptr %place, ptr %held acq_rel
  %is_empty = icmp eq ptr %found, null
  %goes_on = icmp eq i1 %is_empty, %takes
  %next = add i64 %i, 1
  %has_more = icmp ult i64 %next, 32
  %more = and i1 %goes_on, %has_more
  br i1 %more, label %try, label %leave
leave:
  ret ptr %found
}

define internal ptr @map(ptr %side, i64 %size) {
entry:
  %some = call i64 @llvm.umax.i64(i64 %size, i64 1)
  %padded = add i64 %some, $slack
  %pages = and i64 %padded, -$page
  %length = add i64 %pages, $overhead
  %is_arena = icmp uge i64 %size, $cell
  %is_one_page = icmp eq i64 %pages, $page
  br i1 %is_one_page, label %reuse, label %fresh
reuse:
  %spare = call ptr @trade(ptr null)
  %has_spare = icmp ne ptr %spare, null
  br i1 %has_spare, label %place, label %fresh
fresh:
  %mapped = call ptr @mmap(ptr null, i64 %length, i32 0, i32 $flags, i32 -1, i64 0)
  %failed = icmp eq ptr %mapped, inttoptr (i64 -1 to ptr)
  br i1 %failed, label %failure, label %start
start:
  call i32 @mprotect(ptr %mapped, i64 $page, i32 3)
  %cells = getelementptr i8, ptr %mapped, i64 $lead
  %most = select i1 %is_arena, i64 $half, i64 %pages
  br label %open
open:
  %offset = phi i64 [0, %start], [%next, %open]
  %left = sub i64 %pages, %offset
  %part = call i64 @llvm.umin.i64(i64 %left, i64 %most)
  %cell = getelementptr i8, ptr %cells, i64 %offset
  call i32 @mprotect(ptr %cell, i64 %part, i32 3)
  %next = add i64 %offset, $cell
  %more = icmp ult i64 %next, %pages
  br i1 %more, label %open, label %place
place:
  %header = phi ptr [%spare, %reuse], [%mapped, %open]
  store i64 %length, ptr %header
  %size_at = getelementptr i64, ptr %header, i64 1
  store i64 %size, ptr %size_at
  %data = getelementptr i8, ptr %header, i64 $lead
  %is_after = load i1, ptr %side
  %moves = select i1 %is_arena, i1 false, i1 %is_after
  %slack = sub i64 %pages, %some
  %shift = select i1 %moves, i64 %slack, i64 0
  %buffer = getelementptr i8, ptr %data, i64 %shift
  ret ptr %buffer
failure:
  ret ptr null
}

define internal ptr @header_of(ptr %buffer) {
  %data = call ptr @llvm.ptrmask.p0.i64(ptr %buffer, i64 -$page)
  %header = getelementptr i8, ptr %data, i64 -$lead
  ret ptr %header
}

define internal ptr @guarded_calloc(ptr %side, i64 %count, i64 %each) {
  %size = mul i64 %count, %each
  %buffer = call ptr @filled(ptr %side, i64 %size, i8 0)
  ret ptr %buffer
}

; Zeros would hide a read of what was never written.
define internal ptr @guarded_malloc(ptr %side, i64 %size) {
  %buffer = call ptr @filled(ptr %side, i64 %size, i8 85)
  ret ptr %buffer
}

define internal ptr @filled(ptr %side, i64 %size, i8 %byte) {
  %buffer = call ptr @map(ptr %side, i64 %size)
  %is_small = icmp ult i64 %size, $cell
  %exists = icmp ne ptr %buffer, null
  %fills = and i1 %is_small, %exists
  %count = select i1 %fills, i64 %size, i64 0
  call void @llvm.memset.p0.i64(ptr %buffer, i8 %byte, i64 %count, i1 false)
  ret ptr %buffer
}

define internal void @guarded_free(ptr %side, ptr %buffer) {
  %exists = icmp ne ptr %buffer, null
  br i1 %exists, label %weigh, label %leave
weigh:
  %header = call ptr @header_of(ptr %buffer)
  %length = load i64, ptr %header
  %pages = sub i64 %length, $overhead
  %is_one_page = icmp eq i64 %pages, $page
  br i1 %is_one_page, label %keep, label %unmap
keep:
  %data = getelementptr i8, ptr %header, i64 $lead
  call void @llvm.memset.p0.i64(ptr %data, i8 85, i64 $page, i1 false)
  %surplus = call ptr @trade(ptr %header)
  %is_kept = icmp eq ptr %surplus, null
  br i1 %is_kept, label %leave, label %unmap
unmap:
  %unwanted = phi ptr [%header, %weigh], [%surplus, %keep]
  call i32 @munmap(ptr %unwanted, i64 %length)
  br label %leave
leave:
  ret void
}

define internal ptr @guarded_realloc(ptr %side, ptr %old, i64 %size) {
  %buffer = call ptr @guarded_malloc(ptr %side, i64 %size)
  %exists = icmp ne ptr %old, null
  br i1 %exists, label %move, label %leave
move:
  %header = call ptr @header_of(ptr %old)
  %size_at = getelementptr i64, ptr %header, i64 1
  %old_size = load i64, ptr %size_at
  %kept = call i64 @llvm.umin.i64(i64 %size, i64 %old_size)
  call void @llvm.memmove.p0.p0.i64(ptr %buffer, ptr %old, i64 %kept, i1 false)
  call void @guarded_free(ptr %side, ptr %old)
  br label %leave
leave:
  ret ptr %buffer
}
