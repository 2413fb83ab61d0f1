;;;; The passes of a radix sort. Keys travel as their bits, in the unsigned type $item, and are
;;;; worked on as the type $word. With $carries, a uint travels with each key: from `values`, or
;;;; if `is-numbering`, the key's own position.

;;; A number that sorts as the key does. $sign is the sign bit, or 0 for unsigned keys, and
;;; $infinity is that value's bits, or 0 for integers. As in NumPy, NaNs come last and the two
;;; zeros are equal.
(defkernel rank-of ($word ((key $word)))
  (let ((sign ($word $sign)))
    (when (= $infinity 0)
      (return (xor key sign)))
    (let ((size (logand key (lognot sign))))
      (return (cond ((> size ($word $infinity)) (lognot ($word 0)))
                    ((> key sign) (- sign size))
                    (t (+ sign size)))))))

(defkernelmacro digit-of (key)
  `(int (logand (shr (rank-of ($word ,key)) (* 8 pass)) ($word 255))))

(defkernelmacro lanes-alike (digit among)
  `(logand ,among
           ,@(mapcar (lambda (bit)
                       `(let ((on-top (shl ,digit (- 31 ,bit))))
                          (xor (ballot (>= on-top 0)) (uint (shr on-top 31)))))
                     (iota 8))))

;;; A pass in two kernels, with a scan between them. For a CPU, a block is one thread.

(defkernelmacro do-in-order ((index) &body body)
  `(let ((start (* (long block-idx-x) segment)))
     (do ((,index start (+ ,index 1))
          (end (min n (+ start segment))))
         ((>= ,index end))
       ,@body)))

(defkernelmacro move (key index target)
  `(progn (set (aref keys-out ,target) ,key)
          (when $carries
            (set (aref values-out ,target) (if is-numbering (uint ,index) (aref values ,index))))))

(defkernel count-digits-serially (void ((n long) (segment long) (pass int)
                                        (keys $item*) (counts uint*)))
  (with-local-memory ((seen uint 256))
    (do-in-order (i)
      (incf (aref seen (digit-of (aref keys i)))))
    (dotimes (digit 256)
      (set (aref counts (+ (* digit grid-dim-x) block-idx-x)) (aref seen digit)))))

(defkernel place-by-digit-serially (void ((n long) (segment long) (pass int) (starts uint*)
                                          (is-numbering bool) (keys $item*) (values uint*)
                                          (keys-out $item*) (values-out uint*)))
  (with-local-memory ((next uint 256))
    (dotimes (digit 256)
      (set (aref next digit) (aref starts (+ (* digit grid-dim-x) block-idx-x))))
    (do-in-order (i)
      (let* ((key (aref keys i))
             (digit (digit-of key))
             (target (aref next digit)))
        (set (aref next digit) (+ target (uint 1)))
        (move key i target)))))

;;; The same, for other devices. A block is one warp.

(defkernelmacro do-digits ((digit slot) &body body)
  `(do ((base 0 (+ base 32))) ((>= base 256))
     (let* ((,digit (+ base lane))
            (,slot (+ (* ,digit grid-dim-x) block-idx-x)))
       ,@body)))

(defkernel count-digits (void ((n long) (segment long) (pass int) (keys $item*) (counts uint*)))
  (declare (unchecked))
  (with-shared-memory ((seen uint 256))
    (do-digits (digit slot)
      (set (aref seen digit) (uint 0)))
    (syncwarp)
    (do-segment (i)
      (when inside
        (atomic-add (pointer (aref seen (digit-of (aref keys i)))) (uint 1))))
    (syncwarp)
    (do-digits (digit slot)
      (set (aref counts slot) (aref seen digit)))))

(defkernel place-by-digit (void ((n long) (segment long) (pass int) (starts uint*)
                                 (is-numbering bool) (keys $item*) (values uint*)
                                 (keys-out $item*) (values-out uint*)))
  (declare (unchecked))
  (with-shared-memory ((next uint 256))
    (do-digits (digit slot)
      (set (aref next digit) (aref starts slot)))
    (do-segment (i)
      (let ((key ($item 0)))
        (when inside
          (set key (aref keys i)))
        (syncwarp)
        (let* ((digit (digit-of key))
               (alike (lanes-alike digit (ballot inside)))
               (target (+ (aref next digit) (uint (popc (logand alike earlier-lanes))))))
          (syncwarp)
          (when (= (shr alike lane) (uint 1))
            (set (aref next digit) (+ target (uint 1))))
          (when inside
            (move key i target)))))))

;;; A pass in one kernel, after Adinets and Merrill's Onesweep. The digits of all passes are counted
;;; beforehand. `state` starts as zeros, and holds for each pass a counter of tickets and the
;;; 256 counts, and then for each tile and digit the word that later tiles look back at.

(defkernel-symbol-macro threads (* 32 $warps))
(defkernel-symbol-macro tile-size (* threads $items))
(defkernel-symbol-macro words-a-pass 260)

(defkernel count-all-digits (void ((n long) (keys $item*) (state ulong*)))
  (declare (unchecked) (launch-bounds $threads))
  (with-shared-memory ((seen uint (* $passes 256)))
    (do ((i thread-idx-x (+ i threads))) ((>= i (* $passes 256)))
      (set (aref seen i) (uint 0)))
    (syncthreads)
    (do ((start (* (long block-idx-x) tile-size) (+ start (* (long grid-dim-x) tile-size))))
        ((>= start n))
      (with-local-memory ((own $word $items))
        (let ((from (pointer (aref keys start)))
              (count (- (int (min tile-size (- n start))) thread-idx-x)))
          (unrolled (k $items)
            (when (< (* k threads) count)
              (set (aref own k) (aref from (+ thread-idx-x (* k threads))))))
          (unrolled (k $items)
            (when (< (* k threads) count)
              (unrolled (pass $passes)
                (atomic-add (pointer (aref seen (+ (* pass 256) (digit-of (aref own k)))))
                            (uint 1))))))))
    (syncthreads)
    (do ((i thread-idx-x (+ i threads))) ((>= i (* $passes 256)))
      (when (/= (aref seen i) (uint 0))
        (atomic-add (pointer (aref state (+ (* (shr i 8) words-a-pass) (logand i 255))))
                    (ulong (aref seen i)))))))

;;; The sum of `count` over the threads before this one, among the first 256. It has barriers.
(defkernel sum-of-earlier-digits (uint ((count uint)))
  (with-shared-memory ((warp-sums uint $warps))
    (let ((sum count))
      (scan-warp sum)
      (syncthreads)
      (when (= lane 31)
        (set (aref warp-sums warp) sum))
      (syncthreads)
      (unrolled (other 7)
        (when (< other warp)
          (set sum (+ sum (aref warp-sums other)))))
      (return (- sum count)))))

;;; A word of the look-back has a count below a stage. Stages rise from pass to pass, so the words
;;; need no clearing between passes.
(defkernel-symbol-macro tile-alone (shl (ulong (+ (* 2 pass) 1)) 32))
(defkernel-symbol-macro with-earlier-tiles (shl (ulong (+ (* 2 pass) 2)) 32))

(defkernelmacro word-of (tile)
  `(pointer (aref state (+ (* $passes words-a-pass) (* (long ,tile) 256) thread-idx-x))))

;;; The tile is sorted by digit in shared memory first, so that neighbouring threads then write
;;; neighbouring elements. Past the end of the data the digit is 255, which sorts those last.
(defkernel place-tiles (void ((n long) (pass int) (state ulong*)
                              (is-numbering bool) (keys $item*) (values uint*)
                              (keys-out $item*) (values-out uint*)))
  (declare (unchecked) (launch-bounds $threads 2))
  (with-shared-memory ((staged $word tile-size) (seen uint16 $warps 256) (offsets uint 256))
    (with-local-memory ((own $word $items) (ranks int $items))
      (unrolled (k 8)
        (set (aref seen warp (+ lane (* 32 k))) (uint16 0)))
      (let* ((tile (take-ticket (aref state (+ (* pass words-a-pass) 256))))
             (start (* (long tile) tile-size))
             (count (int (min tile-size (- n start))))
             (first (+ (* warp 32 $items) lane))
             (is-digit (< thread-idx-x 256))
             (in-tile (uint 0)))
        (let ((from (pointer (aref keys start))))
          (unrolled (k $items)
            (when (< (+ first (* 32 k)) count)
              (set (aref own k) (aref from (+ first (* 32 k)))))))
        ;; Each key's rank among those of its digit and its warp, beside that digit.
        (unrolled (k $items)
          (let* ((digit (if (< (+ first (* 32 k)) count) (digit-of (aref own k)) 255))
                 (alike (lanes-alike digit (uint #xFFFFFFFF)))
                 (rank (+ (aref seen warp digit) (popc (logand alike earlier-lanes)))))
            (syncwarp)
            (when (= (shr alike lane) (uint 1))
              (set (aref seen warp digit) (uint16 (+ rank 1))))
            (syncwarp)
            (set (aref ranks k) (+ (* rank 256) digit))))
        (syncthreads)
        (when is-digit
          (unrolled (other $warps)
            (set in-tile (+ in-tile (uint (aref seen other thread-idx-x)))))
          (when (> tile 0)
            (atomic-store (word-of tile) (logior tile-alone (ulong in-tile)))))
        (let ((local (sum-of-earlier-digits in-tile))
              (before (uint 0)))
          (when (= tile 0)
            (set before (sum-of-earlier-digits
                         (if is-digit
                             (uint (aref state (+ (* pass words-a-pass) thread-idx-x)))
                             (uint 0)))))
          (when is-digit
            (let ((next local))
              (unrolled (other $warps)
                (let ((in-warp (uint (aref seen other thread-idx-x))))
                  (set (aref seen other thread-idx-x) (uint16 next)
                       next (+ next in-warp))))))
          (syncthreads)
          (unrolled (k $items)
            (set (aref ranks k) (+ (shr (aref ranks k) 8)
                                   (aref seen warp (logand (aref ranks k) 255)))
                 (aref staged (aref ranks k)) (aref own k)))
          (when is-digit
            (let ((other (- tile 1)))
              (while (>= other 0)
                (let ((word (atomic-load (word-of other))))
                  (when (>= word tile-alone)
                    (set before (+ before (uint word))
                         other (if (>= word with-earlier-tiles) -1 (- other 1)))))))
            (atomic-store (word-of tile) (logior with-earlier-tiles (ulong (+ before in-tile))))
            (set (aref offsets thread-idx-x) (- before local))))
        (syncthreads)
        ;; From here on, `own` holds where each of the thread's elements goes.
        (unrolled (k $items)
          (let ((i (+ thread-idx-x (* k threads))))
            (when (< i count)
              (let* ((key (aref staged i))
                     (target (+ (aref offsets (digit-of key)) (uint i))))
                (set (aref keys-out target) ($item key)
                     (aref own k) target)))))
        (when $carries
          (syncthreads)
          (unrolled (k $items)
            (let ((i (+ first (* 32 k))))
              (when (< i count)
                (set (aref staged (aref ranks k))
                     (if is-numbering (uint (+ start i)) (aref values (+ start i)))))))
          (syncthreads)
          (unrolled (k $items)
            (let ((i (+ thread-idx-x (* k threads))))
              (when (< i count)
                (set (aref values-out (uint (aref own k))) (uint (aref staged i)))))))))))
