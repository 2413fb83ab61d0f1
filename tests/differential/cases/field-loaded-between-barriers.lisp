;; grid and block: 1 1 1 64 1 1
(defkernel f3-1 (uint ()) (let ((h (uint 1))) (with-shared-memory ((tile pair 64)) (set (aref tile tid) (pair (int16 gx) 1)) (syncthreads) (let ((new (pair 1 (pair-low (aref tile thread-idx-y))))) (syncthreads) (set (aref tile tid) new) (syncthreads) (let ((whole (aref tile 1))) (note (pair-high whole))))) (return h)))
(defkernel run (void ((out uint*) (cells int*) (records item*) (n int) (big int))) (set (aref out gid) (f3-1)))
