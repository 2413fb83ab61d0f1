;;;; The kernels behind sum, scan, sort_by_key and compact.
;;;; A block is one warp, and works through its own segment of the data 32 elements at a time.
;;;; Words that start with a dollar sign are types, filled in before the file is read.
;;;; The callers size every array, and no index comes from the user, so a GPU need not check any.

(defkernel-symbol-macro lane thread-idx-x)
(defkernel-symbol-macro earlier-lanes (- (shl (uint 1) lane) (uint 1)))

;;; All lanes run the body together. `inside` is false for those past the end of the data.
(defkernelmacro do-segment ((index) &body body)
  `(let* ((start (* (long block-idx-x) segment))
          (end (min n (+ start segment))))
     (do ((row start (+ row 32))) ((>= row end))
       (let* ((,index (+ row lane))
              (inside (< ,index end)))
         ,@body))))

;;; Sum and scan

(defkernel segment-sums (void ((n long) (segment long) (x $item*) (sums $total*)))
  (declare (unchecked))
  (let ((sum ($total 0)))
    (do-segment (i)
      (when inside
        (set sum (+ sum ($total (aref x i))))))
    (set sum (warp-sum sum))
    (when (= lane 0)
      (set (aref sums block-idx-x) sum))))

;;; `through` holds the sum up to the end of each segment. A shift of 1 makes the scan exclusive.
(defkernel segment-scans (void ((n long) (segment long) (x $item*) (through $total*)
                                (shift long) (out $total*)))
  (declare (unchecked))
  (let ((before ($total 0))
        (carry ($total 0)))
    (if (> block-idx-x 0)
        (set before (aref through (- block-idx-x 1)))
        (when (< lane shift)
          (set (aref out 0) before)))
    (do-segment (i)
      (let ((value ($total 0)))
        (when inside
          (set value ($total (aref x i))))
        (set value (+ carry (warp-scan value)))
        (when (< (+ i shift) n)
          (set (aref out (+ i shift)) (+ before value)))
        (set carry (shfl value 31))))))

;;; Moving rows, each of `width` items

(defkernel keep-rows (void ((n long) (segment long) (keep bool*) (through ulong*)
                            (width long) (rows $item*) (out $item*)))
  (declare (unchecked))
  (let ((next (long 0)))
    (when (> block-idx-x 0)
      (set next (long (aref through (- block-idx-x 1)))))
    (do-segment (i)
      (let ((kept nil))
        (when inside
          (set kept (aref keep i)))
        (let* ((keepers (ballot kept))
               (target (+ next (popc (logand keepers earlier-lanes)))))
          (when kept
            (if (= width 1)
                (set (aref out target) (aref rows i))
                (do ((k (long 0) (+ k 1))) ((>= k width))
                  (set (aref out (+ (* target width) k)) (aref rows (+ (* i width) k))))))
          (set next (+ next (popc keepers))))))))

(defkernel gather-rows (void ((n long) (segment long) (order uint*)
                              (width long) (rows $item*) (out $item*)))
  (declare (unchecked))
  (do-segment (i)
    (when inside
      (let ((source (long (aref order i))))
        (do ((k (long 0) (+ k 1))) ((>= k width))
          (set (aref out (+ (* i width) k)) (aref rows (+ (* source width) k))))))))

(defkernel count-up (void ((n long) (segment long) (out uint*)))
  (declare (unchecked))
  (do-segment (i)
    (when inside
      (set (aref out i) (uint i)))))

;;; One pass of a radix sort. Keys travel as their bits, in the unsigned type `item`.

;;; Eight bits of a number that sorts as the key does. `sign` is the sign bit, or 0 for unsigned
;;; keys; `infinity` is that value's bits, or 0 for integers. As in NumPy, NaNs come last and the
;;; two zeros are equal.
(defkernel digit-of (int ((key $item) (sign $item) (infinity $item) (shift int)))
  (let ((rank (xor key sign)))
    (when (/= infinity ($item 0))
      (let ((size (logand key (lognot sign))))
        (set rank (cond ((> size infinity) (lognot ($item 0)))
                        ((> key sign) (- sign size))
                        (t (+ sign size))))))
    (return (int (logand (shr rank shift) ($item 255))))))

(defkernelmacro do-digits ((digit slot) &body body)
  `(do ((base 0 (+ base 32))) ((>= base 256))
     (let* ((,digit (+ base lane))
            (,slot (+ (* ,digit grid-dim-x) block-idx-x)))
       ,@body)))

(defkernel count-digits (void ((n long) (segment long) (keys $item*)
                               (sign $item) (infinity $item) (shift int) (counts uint*)))
  (declare (unchecked))
  (with-shared-memory ((seen uint 256))
    (do-digits (digit slot)
      (set (aref seen digit) (uint 0)))
    (syncwarp)
    (do-segment (i)
      (when inside
        (atomic-add (pointer (aref seen (digit-of (aref keys i) sign infinity shift))) (uint 1))))
    (syncwarp)
    (do-digits (digit slot)
      (set (aref counts slot) (aref seen digit)))))

(defkernelmacro lanes-alike (digit among)
  `(logand ,among
           ,@(mapcar (lambda (bit)
                       `(let ((is-set (/= (logand ,digit ,bit) 0)))
                          (xor (ballot is-set) (if is-set (uint 0) (uint #xFFFFFFFF)))))
                     '(1 2 4 8 16 32 64 128))))

(defkernel place-by-digit (void ((n long) (segment long) (keys $item*)
                                 (sign $item) (infinity $item) (shift int) (starts uint*)
                                 (values uint*) (keys-out $item*) (values-out uint*)))
  (declare (unchecked))
  (with-shared-memory ((next uint 256))
    (do-digits (digit slot)
      (set (aref next digit) (aref starts slot)))
    (do-segment (i)
      (let ((key ($item 0)))
        (when inside
          (set key (aref keys i)))
        (syncwarp)
        (let* ((digit (digit-of key sign infinity shift))
               (alike (lanes-alike digit (ballot inside)))
               (target (+ (aref next digit) (uint (popc (logand alike earlier-lanes))))))
          (syncwarp)
          (when (= (shr alike lane) (uint 1))
            (set (aref next digit) (+ target (uint 1))))
          (when inside
            (set (aref keys-out target) key)
            (set (aref values-out target) (aref values i))))))))
