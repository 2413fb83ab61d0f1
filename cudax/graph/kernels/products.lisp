;;;; Products of the matrix with a vector, and the steps of power iterations.

;;; The loop's words are those of `Totals` in products.py.
(defkernel-symbol-macro total-change (loop-word 0))
(defkernel-symbol-macro total-squares (loop-word 1))
(defkernel-symbol-macro total-stranded (loop-word 2))
(defkernel-symbol-macro last-length (loop-word 3))
(defkernel-symbol-macro next-shift (loop-word 4))

(defkernel row-sums (void ((n int) (offsets long*) (indices int*) (weights double*) (weighted bool)
                           (sums double*)))
  (do-items (v n)
    (let ((sum 0.0d0))
      (do-range (entry (aref offsets v) (aref offsets (+ v 1)))
        (incf sum (weight entry)))
      (set (aref sums v) sum))))

;;; The matrix is kept as `_Layout` in products.py describes. A member of a team has four lanes.

(defkernelmacro each-lane ((lane field) form)
  `(progn
     ,@(mapcar (lambda (number name)
                 `(macrolet ((,field (type vector)
                               (list (if (eq type 'int4) ',(first name) ',(second name)) vector)))
                    (symbol-macrolet ((,lane ,number)) ,form)))
               '(0 1 2 3)
               '((int4-x double4-x) (int4-y double4-y) (int4-z double4-z) (int4-w double4-w)))))

(defkernel-symbol-macro slice-lanes (* 4 team-size))

;;; Neighbouring members have neighbouring rows, so that a team reads and writes vectors in order.
(defkernelmacro short-row (lane)
  `(+ long-rows (* slice-lanes (- slice long-count)) (* team-size ,lane) team-member))

(defkernelmacro do-slices (&body body)
  `(do-teams (part part-count)
     (do-range (slice (aref parts part) (aref parts (+ part 1)))
       ,@body)))

(defkernelmacro share-slice ((at) &body body)
  `(do-share (,at (aref starts slice) (aref starts (+ slice 1)))
     ,@body))

(defkernel lay-out (void ((n int) (offsets long*) (indices int*) (weights double*) (weighted bool)
                          (order int*) (ranks int*) (part-count int) (parts int*) (long-count int)
                          (starts long*) (columns int4*) (values double4*)))
  (do-slices
    (each-lane (lane field)
      (let* ((long-rows long-count)
             (is-long (< slice long-count))
             (own (+ (* 4 team-member) lane))
             (row (if is-long slice (short-row lane)))
             (v (aref order (min row (- n 1))))
             (entry (+ (aref offsets v) (if is-long own 0)))
             (end (if (< row n) (aref offsets (+ v 1)) (long 0))))
        (share-slice (at)
          (set (field int4 (aref columns at)) (if (< entry end) (aref ranks (aref indices entry)) n))
          (when weighted
            (set (field double4 (aref values at)) (if (< entry end) (aref weights entry) 0.0d0)))
          (incf entry (if is-long slice-lanes 1)))))))

;;; Finishing a row of a product makes it what `_Terms` in products.py describes.

(defkernelmacro with-row-sums (number &body body)
  `(let ((change 0.0d0)
         (squares 0.0d0)
         (stranded 0.0d0))
     ,@body
     (leave-partials ,number change squares stranded)))

;;; Binds `sent`, which is what a vector holds for the value `new`: that value over `divisor`.
(defkernelmacro with-sent ((row new) &body body)
  `(let ((sent ,new)
         (divisor 1.0d0))
     (when sharing
       (let ((strength (if weighted (aref strengths ,row) (double (aref degrees ,row)))))
         (set divisor (if (= strength 0.0d0) 1.0d0 strength))
         (set sent (/ ,new divisor))
         (incf stranded (if (= strength 0.0d0) ,new 0.0d0))))
     ,@body))

(defkernelmacro finishing-rows (first-block &body body)
  `(let* ((spilt (* a total-stranded))
          (constant (+ even-base (* spilt even-spread)))
          (shift next-shift))
     (with-row-sums (+ ,first-block block-idx-x)
       ,@body)))

(defkernelmacro finish-row (row product)
  `(let* ((old (aref source ,row))
          (new (+ (* a ,product) (* shift old) constant)))
     (when varied
       (incf new (+ (aref base ,row) (* spilt (aref spread ,row)))))
     (when keeps
       (set (aref x ,row) new))
     (incf squares (* new new))
     (with-sent (,row new)
       (set (aref target ,row) sent)
       (incf change (* divisor (abs (- sent old)))))))

;;; If the long rows were cut into more slices, their sums go to `pieces`.
(defkernelmacro sum-rows (take)
  `(do-slices
     (let ((sums (double4 0.0d0 0.0d0 0.0d0 0.0d0)))
       (if weighted
           (share-slice (at)
             (let ((column (aref columns at))
                   (value (aref values at)))
               (each-lane (lane field)
                 (incf (field double4 sums)
                       (* (field double4 value) (aref source (field int4 column)))))))
           (share-slice (at)
             (let ((column (aref columns at)))
               (each-lane (lane field)
                 (incf (field double4 sums) (aref source (field int4 column)))))))
       (if (< slice long-count)
           (let ((sum 0.0d0))
             (each-lane (lane field) (incf sum (field double4 sums)))
             (set sum (team-sum sum))
             (when leader
               (if (= long-count long-rows)
                   (,take slice sum)
                   (set (aref pieces slice) sum))))
           (each-lane (lane field)
             (let ((row (short-row lane)))
               (when (< row n)
                 (,take row (field double4 sums)))))))))

(defkernelmacro store-row (row product) `(set (aref target ,row) ,product))

;;; A GPU finishes a row where it is summed, which saves a trip to memory. A host is faster with a
;;; second pass, which fills its SIMD lanes and leaves the vector in its cache for the next step.
(defkernel multiply (void ((status double*) (partials double*) (n int) (source double*)
                           (target double*) (weighted bool) (a double) (even-base double)
                           (even-spread double) (varied bool) (base double*) (spread double*)
                           (sharing bool) (degrees int*) (strengths double*) (keeps bool)
                           (x double*) (long-rows int) (pieces double*) (part-count int)
                           (parts int*) (long-count int) (starts long*) (columns int4*)
                           (values double4*)))
  (declare (launch-bounds 256 4))  ; gathers wait long, so many warps should be resident
  (when has-stopped
    (return))
  (if-host (sum-rows store-row)
           (finishing-rows 0 (sum-rows finish-row))))

;;; For the rows that `multiply` has not finished.
(defkernel finish (void ((status double*) (partials double*) (n int) (source double*)
                         (target double*) (weighted bool) (a double) (even-base double)
                         (even-spread double) (varied bool) (base double*) (spread double*)
                         (sharing bool) (degrees int*) (strengths double*) (keeps bool) (x double*)
                         (long-rows int) (pieces double*) (firsts long*) (first-block int)))
  (when has-stopped
    (return))
  (finishing-rows first-block
    (if-host (do-rows (row n)
               (finish-row row (aref target row)))
             (do-teams (row long-rows)
               (let ((sum 0.0d0))
                 (do-share (slice (aref firsts row) (aref firsts (+ row 1)))
                   (incf sum (aref pieces slice)))
                 (set sum (team-sum sum))
                 (when leader
                   (finish-row row sum)))))))

;;; Fills the first vector from `even-start`, or if `given` from what it holds. `conclude` follows.
(defkernel begin (void ((status double*) (partials double*) (n int) (source double*)
                        (target double*) (weighted bool) (sharing bool) (degrees int*)
                        (strengths double*) (given bool) (even-start double) (shift double)))
  (when (= thread-number 0)
    (set steps-taken -1.0d0)
    (set next-shift shift)
    (set (aref source n) 0.0d0)
    (set (aref target n) 0.0d0))
  (with-row-sums block-idx-x
    (do-rows (row n)
      (let ((new (if given (aref source row) even-start)))
        (with-sent (row new)
          (set (aref source row) sent))))))

;;; Ends a step by `Rule` of products.py.
(defkernel conclude (void ((status double*) (partials double*) (count int) (absolute double)
                           (relative double) (longest double) (rounding double)))
  (with-totals (change squares stranded)
    (set total-change change)
    (set total-squares squares)
    (set total-stranded stranded)
    (incf steps-taken 1.0d0)
    (let ((length (sqrt squares)))
      (when (or (< change absolute)
                (and (> relative 0.0d0)
                     (<= change (max (* relative (min length longest)) (* rounding length))))
                (and (>= absolute 0.0d0) (not (finitep squares))))
        (stop-loop)))))

;;; Notes a product's length. If the shift `follows` the eigenvalue, it needs one that is not zero.
(defkernel measure (void ((status double*) (partials double*) (count int) (follows bool)))
  (with-totals (change squares)
    (set last-length (sqrt squares))
    (when (or (not (finitep squares)) (and follows (= squares 0.0d0)))
      (stop-loop))
    (when (and follows (> steps-taken 0.0d0))  ; the start did not have length one
      (set next-shift (/ (max (- last-length next-shift) next-shift) 4.0d0)))))

(defkernel rescale (void ((status double*) (partials double*) (n int) (source double*)
                          (target double*)))
  (when has-stopped
    (return))
  (let ((factor (/ 1.0d0 (if (= last-length 0.0d0) 1.0d0 last-length))))
    (with-row-sums block-idx-x
      (do-rows (row n)
        (let ((new (* factor (aref target row))))
          (set (aref target row) new)
          (incf change (abs (- new (aref source row)))))))))

(defkernel reorder (void ((n int) (places int*) (source double*) (target double*)))
  (do-rows (row n)
    (set (aref target row) (aref source (aref places row)))))
