;;;; Running sums.

;;; The second pass of two. `through` holds the sum up to the end of each segment. A shift of 1
;;; makes the scan exclusive.
(defkernel scan-segments (void ((n long) (segment long) (x $item*) (through $total*)
                                (shift long) (out $total*)))
  (declare (unchecked))
  (let ((before ($total 0))
        (carry ($total 0)))
    (cond ((= warp-in-grid 0)
           (when (< lane shift)
             (set (aref out 0) before)))
          ((< (* warp-in-grid segment) n)
           (set before (aref through (- warp-in-grid 1)))))
    (do-segment (i)
      (let ((value ($total 0)))
        (when inside
          (set value ($total (aref x i))))
        (set value (+ carry (warp-scan value)))
        (when (< (+ i shift) n)
          (set (aref out (+ i shift)) (+ before value)))
        (set carry (shfl value 31))))))

;;; In one pass, each block scans a tile and waits for the sum of the tiles before it.
;;;
;;; Those sums form a tree with 32 branches at each node, which `sums` holds level by level. The
;;; last tile under a node writes it. So the order of the additions does not depend on which
;;; blocks finish first, as it would if a block took whichever running sum was ready.

(defkernelmacro by-total (&key uint ulong float double)
  (ecase '$total (uint uint) (ulong ulong) (float float) (double double)))

;;; A sum is stored 32 bits to a word, beside a mark that says so. That needs no fence.
(defkernel-symbol-macro words (by-total :uint 1 :float 1 :ulong 2 :double 2))
(defkernel-symbol-macro mark (shl (ulong 1) 32))

(defkernel publish (void ((sums ulong*) (node int) (sum $total)))
  (let ((bits (ulong (by-total :uint sum :ulong sum
                               :float (float-as-uint sum) :double (double-as-long sum)))))
    (unrolled (word words)
      (atomic-store (pointer (aref sums (+ (* (long node) words) word)))
                    (logior mark (ulong (uint (shr bits (* 32 word)))))))))

(defkernel await ($total ((sums ulong*) (node int)))
  (let ((bits (ulong 0)))
    (unrolled (word words)
      (let ((found (ulong 0)))
        (while (< found mark)
          (set found (atomic-load (pointer (aref sums (+ (* (long node) words) word))))))
        (set bits (logior bits (shl (- found mark) (* 32 word))))))
    (return (by-total :uint (uint bits) :ulong bits
                      :float (uint-as-float (uint bits)) :double (long-as-double (long bits))))))

;;; A whole warp calls this with the sum of its tile.
(defkernel sum-before ($total ((sums ulong*) (tile int) (own $total)))
  (let ((before ($total 0))
        (is-last t))
    (do ((level 0 (+ level nodes))
         (nodes grid-dim-x (+ (shr (- nodes 1) 5) 1))
         (node tile (shr node 5)))
        ((= nodes 1))
      (let ((branch (logand node 31))
            (sum ($total 0)))
        (when (and is-last (= lane 0))
          (publish sums (+ level node) own))
        (when (< lane branch)
          (set sum (await sums (+ level (- node branch) lane))))
        (unrolled (step 5)
          (set sum (+ sum (shfl-xor sum (shl 1 step)))))
        (set before (+ sum before)
             own (+ sum own)
             is-last (and is-last (= branch 31)))))
    (return before)))

(defkernel-symbol-macro threads (* 32 $warps))
(defkernel-symbol-macro tile-size (* threads $items))

;;; Runs the body for the thread's share of the tile, with neighbours on neighbouring elements.
(defkernelmacro do-tile ((index) &body body)
  `(if (= count tile-size)
       (unrolled (k $items)
         (let ((,index (+ thread-idx-x (* k threads)))) ,@body))
       (do ((,index thread-idx-x (+ ,index threads))) ((>= ,index count))
         ,@body)))

;;; Each thread adds $items neighbours. That number is odd, so no two lanes meet in a bank.
;;; `state` starts as zeros, and holds the counter of tickets and then the tree.
(defkernel scan-tiles (void ((n long) (x $item*) (is-exclusive bool) (state ulong*) (out $total*)))
  (declare (unchecked) (launch-bounds $threads))
  (with-shared-memory ((staged $total tile-size) (warp-sums $total $warps))
    (with-local-memory ((own $total $items))
      (let* ((tile (take-ticket (aref state 0)))
             (start (* (long tile) tile-size))
             (count (int (min tile-size (- n start))))
             (from (pointer (aref x start)))
             (to (pointer (aref out start)))
             (first (* thread-idx-x $items))
             (sum ($total 0)))
        (do ((i (+ count thread-idx-x) (+ i threads))) ((>= i tile-size))
          (set (aref staged i) ($total 0)))
        (do-tile (i)
          (set (aref staged i) ($total (aref from i))))
        (syncthreads)
        (unrolled (k $items)
          (set sum (+ sum (aref staged (+ first k)))
               (aref own k) sum))
        (scan-warp sum)
        (when (= lane 31)
          (set (aref warp-sums warp) sum))
        (syncthreads)
        (when (= warp 0)
          (let ((through (if (< lane $warps) (aref warp-sums lane) ($total 0))))
            (scan-warp through)
            (let ((before (sum-before (pointer (aref state 1)) tile (shfl through (- $warps 1))))
                  (earlier (shfl-up through 1)))
              (when (< lane $warps)
                (set (aref warp-sums lane) (if (= lane 0) before (+ before earlier)))))))
        (syncthreads)
        (let* ((earlier (shfl-up sum 1))
               (before (+ (aref warp-sums warp) (if (= lane 0) ($total 0) earlier)))
               (shift (int is-exclusive)))
          (set (aref staged first) before)
          (unrolled (k $items)
            (when (< (+ k shift) $items)
              (set (aref staged (+ first k shift)) (+ before (aref own k))))))
        (syncthreads)
        (do-tile (i)
          (set (aref to i) (aref staged i)))))))
