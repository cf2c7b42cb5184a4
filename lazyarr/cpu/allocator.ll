; A data memory handler for NumPy that keeps freed blocks for reuse. runtime/allocator.py sets it up.
;
; pool:      0 lock, 1 least bytes that are kept, 2 most idle bytes, 3 the allocator beneath,
;            4 the address of release_idle, 5 idle bytes, 6 idle blocks, then up to 64, oldest first
; allocator: NumPy's PyDataMemAllocator: context, malloc, calloc, realloc, free
; block:     aligned to 64 bytes. Before it stand the address from beneath, and its size.
;
; The lock is never waited for: whoever finds it held goes to the allocator beneath.

define internal i1 @try_lock(ptr %pool) nounwind {
  %old = atomicrmw xchg ptr %pool, i64 1 acquire
  %won = icmp eq i64 %old, 0
  ret i1 %won
}

define internal ptr @new_block(ptr %pool, i64 %size) nounwind {
entry:
  %beneath_at = at(%pool, 3)
  %beneath = load ptr, ptr %beneath_at
  %context = load ptr, ptr %beneath
  %malloc_at = at(%beneath, 1)
  %malloc = load ptr, ptr %malloc_at
  %padded = add i64 %size, 80
  %memory = call ptr %malloc(ptr %context, i64 %padded)
  %failed = icmp eq ptr %memory, null
  br i1 %failed, label %failure, label %align
align:
  %ahead = getelementptr i8, ptr %memory, i64 79
  %block = call ptr @llvm.ptrmask.p0.i64(ptr %ahead, i64 -64)
  %memory_at = at(%block, -2)
  %size_at = at(%block, -1)
  store ptr %memory, ptr %memory_at
  store i64 %size, ptr %size_at
  ret ptr %block
failure:
  ret ptr null
}

define internal void @free_block(ptr %pool, ptr %block) nounwind {
  %beneath_at = at(%pool, 3)
  %beneath = load ptr, ptr %beneath_at
  %context = load ptr, ptr %beneath
  %free_at = at(%beneath, 4)
  %free = load ptr, ptr %free_at
  %memory_at = at(%block, -2)
  %memory = load ptr, ptr %memory_at
  %size = word(%block, -1)
  %padded = add i64 %size, 80
  call void %free(ptr %context, ptr %memory, i64 %padded)
  ret void
}

; Takes the idle block at a position off the list.
define internal ptr @unlist(ptr %pool, i64 %position) nounwind {
  %blocks = at(%pool, 7)
  %place = at(%blocks, %position)
  %block = load ptr, ptr %place
  %size = word(%block, -1)
  %bytes = word(%pool, 5)
  %count = word(%pool, 6)
  %new_bytes = sub i64 %bytes, %size
  %new_count = sub i64 %count, 1
  store i64 %new_bytes, ptr %bytes.at
  store i64 %new_count, ptr %count.at
  %later = sub i64 %new_count, %position
  %later_bytes = mul i64 %later, 8
  %following = at(%place, 1)
  call void @llvm.memmove.p0.p0.i64(ptr %place, ptr %following, i64 %later_bytes, i1 false)
  ret ptr %block
}

; Frees the oldest blocks until the list has a free place, and holds at most `room` bytes.
define internal void @trim(ptr %pool, i64 %room) nounwind {
entry:
  br label %look
look:
  %bytes = word(%pool, 5)
  %count = word(%pool, 6)
  %too_large = icmp sgt i64 %bytes, %room
  %is_full = icmp eq i64 %count, 64
  %must = or i1 %too_large, %is_full
  br i1 %must, label %evict, label %leave
evict:
  %oldest = call ptr @unlist(ptr %pool, i64 0)
  call void @free_block(ptr %pool, ptr %oldest)
  br label %look
leave:
  ret void
}

define internal void @release_idle(ptr %pool) nounwind {
entry:
  %locked = call i1 @try_lock(ptr %pool)
  br i1 %locked, label %release, label %leave
release:
  call void @trim(ptr %pool, i64 0)
  store atomic i64 0, ptr %pool release, align 8
  br label %leave
leave:
  ret void
}

; Sizes are rounded up to their first five bits, so that arrays of changing length share blocks.
define internal ptr @pool_malloc(ptr %pool, i64 %wanted) nounwind {
entry:
  %zeros = call i64 @llvm.ctlz.i64(i64 %wanted, i1 false)
  %shift = and i64 %zeros, 63
  %slack = lshr i64 576460752303423487, %shift
  %raised = add i64 %wanted, %slack
  %kept = xor i64 %slack, -1
  %size = and i64 %raised, %kept
  %locked = call i1 @try_lock(ptr %pool)
  br i1 %locked, label %search, label %fresh
search:
  %count = word(%pool, 6)
  %blocks = at(%pool, 7)
  br label %next
next:
  %left = phi i64 [%count, %search], [%position, %compare]
  %position = sub i64 %left, 1
  %more = icmp sgt i64 %left, 0
  br i1 %more, label %compare, label %missing
compare:
  %place = at(%blocks, %position)
  %idle = load ptr, ptr %place
  %its_size = word(%idle, -1)
  %fits = icmp eq i64 %its_size, %size
  br i1 %fits, label %found, label %next
found:
  %reused = call ptr @unlist(ptr %pool, i64 %position)
  store atomic i64 0, ptr %pool release, align 8
  ret ptr %reused
missing:
  store atomic i64 0, ptr %pool release, align 8
  br label %fresh
fresh:
  %block = call ptr @new_block(ptr %pool, i64 %size)
  ret ptr %block
}

define internal void @pool_free(ptr %pool, ptr %block, i64 %claimed_size) nounwind {
entry:
  %is_null = icmp eq ptr %block, null
  br i1 %is_null, label %leave, label %weigh
weigh:
  %size = word(%block, -1)
  %least = word(%pool, 1)
  %most = word(%pool, 2)
  %is_large = icmp sge i64 %size, %least
  %has_room = icmp sle i64 %size, %most
  %is_wanted = and i1 %is_large, %has_room
  br i1 %is_wanted, label %lock, label %drop
lock:
  %locked = call i1 @try_lock(ptr %pool)
  br i1 %locked, label %keep, label %drop
keep:
  %room = sub i64 %most, %size
  call void @trim(ptr %pool, i64 %room)
  %bytes = word(%pool, 5)
  %count = word(%pool, 6)
  %blocks = at(%pool, 7)
  %place = at(%blocks, %count)
  store ptr %block, ptr %place
  %new_bytes = add i64 %bytes, %size
  %new_count = add i64 %count, 1
  store i64 %new_bytes, ptr %bytes.at
  store i64 %new_count, ptr %count.at
  store atomic i64 0, ptr %pool release, align 8
  br label %leave
drop:
  call void @free_block(ptr %pool, ptr %block)
  br label %leave
leave:
  ret void
}

; NumPy has checked the product.
define internal ptr @pool_calloc(ptr %pool, i64 %count, i64 %each) nounwind {
entry:
  %size = mul i64 %count, %each
  %block = call ptr @pool_malloc(ptr %pool, i64 %size)
  %failed = icmp eq ptr %block, null
  br i1 %failed, label %leave, label %clear
clear:
  call void @llvm.memset.p0.i64(ptr %block, i8 0, i64 %size, i1 false)
  br label %leave
leave:
  ret ptr %block
}

define internal ptr @pool_realloc(ptr %pool, ptr %old, i64 %size) nounwind {
entry:
  %block = call ptr @pool_malloc(ptr %pool, i64 %size)
  %has_new = icmp ne ptr %block, null
  %has_old = icmp ne ptr %old, null
  %has_both = and i1 %has_new, %has_old
  br i1 %has_both, label %move, label %leave
move:
  %old_size = word(%old, -1)
  %kept = call i64 @llvm.smin.i64(i64 %size, i64 %old_size)
  call void @llvm.memmove.p0.p0.i64(ptr %block, ptr %old, i64 %kept, i1 false)
  call void @free_block(ptr %pool, ptr %old)
  br label %leave
leave:
  ret ptr %block
}

; Fills in an allocator, so that it draws on a pool.
define internal i64 @attach_pool(ptr %allocator, ptr %pool) nounwind {
  %functions = at(%allocator, 1)
  %release_at = at(%pool, 4)
  store ptr %pool, ptr %allocator
  store [4 x ptr] [ptr @pool_malloc, ptr @pool_calloc, ptr @pool_realloc, ptr @pool_free], ptr %functions
  store ptr @release_idle, ptr %release_at
  ret i64 0
}
