;;;; The steps of power iterations. Each block leaves its part of three sums in `partials`.

;;; The words of `totals` are those of `Totals` in products.py. Once the iteration has stopped, its
;;; kernels do nothing, so the host can queue steps without looking.
(defkernel-symbol-macro total-stranded (aref totals 2))
(defkernel-symbol-macro has-stopped (/= (aref totals 4) 0.0d0))

(defkernelmacro leave-partials (&rest sums)
  `(progn
     ,@(mapcar (lambda (sum column)
                 `(let ((total (block-sum ,sum)))
                    (when (= thread-idx-x 0)
                      (set (aref partials (+ (* 3 block-idx-x) ,column)) total))))
               sums '(0 1 2))))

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
(defkernel-symbol-macro first-row (+ long-rows (* slice-lanes (- slice long-count))))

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
             (row (if is-long slice (+ first-row own)))
             (v (aref order (min row (- n 1))))
             (entry (+ (aref offsets v) (if is-long own 0)))
             (end (if (< row n) (aref offsets (+ v 1)) (long 0))))
        (share-slice (at)
          (set (field int4 (aref columns at)) (if (< entry end) (aref ranks (aref indices entry)) n))
          (when weighted
            (set (field double4 (aref values at)) (if (< entry end) (aref weights entry) 0.0d0)))
          (incf entry (if is-long slice-lanes 1)))))))

;;; Here the long rows may have been cut into more slices, whose sums go to `products` from `spill`.
(defkernel multiply (void ((totals double*) (part-count int) (parts int*) (long-count int)
                           (starts long*) (columns int4*) (values double4*) (weighted bool)
                           (long-rows int) (spill int) (sent double*) (products double*)))
  (when has-stopped
    (return))
  (do-slices
    (let ((sums (double4 0.0d0 0.0d0 0.0d0 0.0d0)))
      (if weighted
          (share-slice (at)
            (let ((column (aref columns at))
                  (value (aref values at)))
              (each-lane (lane field)
                (incf (field double4 sums)
                      (* (field double4 value) (aref sent (field int4 column)))))))
          (share-slice (at)
            (let ((column (aref columns at)))
              (each-lane (lane field)
                (incf (field double4 sums) (aref sent (field int4 column)))))))
      (if (< slice long-count)
          (let ((sum 0.0d0))
            (each-lane (lane field) (incf sum (field double4 sums)))
            (set sum (team-sum sum))
            (when leader
              (set (aref products (+ spill slice)) sum)))
          (each-lane (lane field)
            (set (aref products (+ first-row (* 4 team-member) lane)) (field double4 sums)))))))

(defkernel join-slices (void ((totals double*) (long-rows int) (firsts long*) (spill int)
                              (products double*)))
  (when has-stopped
    (return))
  (do-teams (row long-rows)
    (let ((sum 0.0d0))
      (do-share (slice (aref firsts row) (aref firsts (+ row 1)))
        (incf sum (aref products (+ spill slice))))
      (set sum (team-sum sum))
      (when leader
        (set (aref products row) sum)))))

;;; A warp takes 32 rows at a time, on a host too.
(defkernelmacro do-rows ((row n) &body body)
  `(do-teams (group (shr (+ (long ,n) 31) 5))
     (let ((,row (+ (* 32 (int group)) warp-lane)))
       (when (< ,row ,n)
         ,@body))))

;;; x = a products + b x + base + a stranded spread. Base and spread are each a number plus, if
;;; `varied`, a vector. With `sharing`, sent = x times shares; without, the old x takes the
;;; products' place.
(defkernel update (void ((totals double*) (n int) (a double) (products double*) (b double)
                         (x double*) (even-base double) (even-spread double) (varied bool)
                         (base double*) (spread double*) (sharing bool) (shares double*)
                         (sent double*) (partials double*)))
  (when has-stopped
    (return))
  (let ((d (* a total-stranded))
        (constant (+ even-base (* (* a total-stranded) even-spread)))
        (change 0.0d0)
        (squares 0.0d0)
        (stranded 0.0d0))
    (do-rows (row n)
      (let* ((old (aref x row))
             (new (+ (* a (aref products row)) (* b old) constant)))
        (when varied
          (incf new (+ (aref base row) (* d (aref spread row)))))
        (set (aref x row) new)
        (incf change (abs (- new old)))
        (incf squares (* new new))
        (if sharing
            (let ((share (aref shares row)))
              (set (aref sent row) (* new share))
              (incf stranded (if (= share 0.0d0) new 0.0d0)))
            (set (aref products row) old))))
    (leave-partials change squares stranded)))

;;; For one warp: adds up the blocks' parts, and applies `Rule` of products.py.
(defkernel conclude (void ((totals double*) (count int) (partials double*) (absolute double)
                           (relative double) (longest double) (rounding double)))
  (let ((is-running (not has-stopped))
        (change 0.0d0)
        (squares 0.0d0)
        (stranded 0.0d0))
    (do-stride (part thread-idx-x count 32)
      (incf change (aref partials (* 3 part)))
      (incf squares (aref partials (+ (* 3 part) 1)))
      (incf stranded (aref partials (+ (* 3 part) 2))))
    (set change (warp-sum change))
    (set squares (warp-sum squares))
    (set stranded (warp-sum stranded))
    (syncthreads)
    (when (and is-running (= thread-idx-x 0))
      (set (aref totals 0) change)
      (set (aref totals 1) squares)
      (set total-stranded stranded)
      (incf (aref totals 3) 1.0d0)
      (let ((length (sqrt squares)))
        (when (or (< change absolute)
                  (and (> relative 0.0d0)
                       (<= change (max (* relative (min length longest)) (* rounding length))))
                  (and (>= absolute 0.0d0) (>= (logand (double-as-long squares) infinite-bits)
                                               infinite-bits)))
          (set (aref totals 4) 1.0d0))))))

(defkernel rescale (void ((n int) (factor double) (previous double*) (x double*) (partials double*)))
  (let ((change 0.0d0))
    (do-rows (row n)
      (let ((new (* factor (aref x row))))
        (set (aref x row) new)
        (incf change (abs (- new (aref previous row))))))
    (leave-partials change)))
