;;;; What Louvain and Leiden share. A vertex or a community has two strengths, out and in, as
;;;; integer shares of `whole`.

(defkernel-symbol-macro whole 1152921504606846976.0d0)

(defkernelmacro out-of (array item) `(aref ,array (* 2 (long ,item))))
(defkernelmacro into (array item) `(aref ,array (+ (* 2 (long ,item)) 1)))

;;; The share of the weight that chance would put between `v` and a community of these strengths.
(defkernelmacro expected-links (v out in)
  `(* penalty (+ (* (double (out-of strengths ,v)) (double ,in))
                 (* (double (into strengths ,v)) (double ,out)))))

(defkernelmacro move (groups v home target rise)
  `(progn
     (set (aref ,groups ,v) ,target)
     (fetch-add (out-of totals ,home) (- (out-of strengths ,v)))
     (fetch-add (into totals ,home) (- (into strengths ,v)))
     (fetch-add (out-of totals ,target) (out-of strengths ,v))
     (fetch-add (into totals ,target) (into strengths ,v))
     (incf gain (long (* (min (double ,rise) 1.0d0) 1.0d12)))))

;;; A batch of vertices takes two rounds: one to decide, and one to move.
(defkernelmacro plan-batch ()
  `(let ((next (shr (- round-number 1) 1)))
     (set round-work batch-work)
     (set round-size 0)
     (when (< next batch-count)
       (set queue-head (aref starts next))
       (set round-size (- (aref starts (+ next 1)) queue-head)))))
