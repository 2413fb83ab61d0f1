;;;; Loops that the device ends. `Loop` in loops.py holds the parameters `status` and `partials`.

;;; Once a loop has stopped, its kernels do nothing, so the host can queue steps without looking.
(defkernel-symbol-macro steps-taken (aref status 0))
(defkernel-symbol-macro has-stopped (/= (aref status 1) 0.0d0))
(defkernelmacro loop-word (number) `(aref status (+ 2 ,number)))
(defkernelmacro stop-loop () `(set (aref status 1) 1.0d0))

(defkernelmacro finitep (value)
  `(< (logand (double-as-long ,value) infinite-bits) infinite-bits))

;;; A warp takes 32 rows at a time, on a host too.
(defkernelmacro do-rows ((row n) &body body)
  `(do-teams (group (shr (+ (long ,n) 31) 5))
     (let ((,row (+ (* 32 (int group)) warp-lane)))
       (when (< ,row ,n)
         ,@body))))

;;; A block leaves its part of up to three sums, as the block of this `number`.
(defkernelmacro leave-partials (number &rest sums)
  `(progn
     ,@(mapcar (lambda (sum column)
                 `(let ((total (block-sum ,sum)))
                    (when (= thread-idx-x 0)
                      (set (aref partials (+ (* 3 ,number) ,column)) total))))
               sums '(0 1 2))))

;;; For one warp, which adds up the parts of `count` blocks. Its first thread then runs `body`.
(defkernelmacro with-totals (sums &body body)
  `(let ((is-running (not has-stopped))
         ,@(mapcar (lambda (sum) `(,sum 0.0d0)) sums))
     (do-stride (part thread-idx-x (if is-running count 0) 32)
       ,@(mapcar (lambda (sum column) `(incf ,sum (aref partials (+ (* 3 part) ,column))))
                 sums '(0 1 2)))
     ,@(mapcar (lambda (sum) `(set ,sum (warp-sum ,sum))) sums)
     (syncthreads)
     (when (and is-running (= thread-idx-x 0))
       ,@body)))
