;;;; How work is shared on a host device, where a block is one thread and so is a team.
;;;; Degrees vary too much for SIMD lanes: each would wait for the longest row.

(defkernelmacro if-host (form gpu-form) form)
(defkernel-symbol-macro leader t)
(defkernel-symbol-macro team-size 1)
(defkernel-symbol-macro team-member 0)

;;; The exception: steps that read vectors in order have blocks of one warp.
(defkernel-symbol-macro warp-lane thread-idx-x)

;;; Blocks take turns at runs of items, so that neighbouring hubs go to different blocks.
(defkernelmacro do-items ((item count) &body body)
  (with-gensyms (total run start)
    `(let* ((,total (long ,count))
            (,run (min 1024 (+ 1 (/ ,total (* 8 grid-dim-x))))))
       (do ((,start (* block-idx-x ,run) (+ ,start (* grid-dim-x ,run)))) ((>= ,start ,total))
         (do-range (,item ,start (min ,total (+ ,start ,run)))
           ,@body)))))

(defkernelmacro do-teams (spec &body body)
  `(do-items ,spec ,@body))

(defkernelmacro do-share (spec &body body)
  `(do-range ,spec ,@body))

(defkernelmacro team-sum (value) value)
(defkernelmacro from-leader (value) value)
(defkernelmacro barrier () `(progn))

;;; A thread that is the whole grid needs no lock.
(defkernelmacro fetch (atomic operator place value)
  (with-gensyms (old operand)
    `(let ((,operand ,value))
       (if (= grid-dim-x 1)
           (let ((,old ,place))
             (set ,place (,operator ,old ,operand))
             ,old)
           (,atomic (pointer ,place) ,operand)))))

;;; Items are held back and appended in bulk, so that cores seldom meet at the tail.
(defkernelmacro with-queue ((base) &body body)
  `(with-shared-memory ((held int 256))
     (let ((held-count 0)
           (queue-base (long ,base)))
       ,@body
       (flush-queue))))

(defkernelmacro flush-queue ()
  `(let ((at (+ queue-base (fetch-add queue-tail (long held-count)))))
     (dotimes (slot held-count)
       (set (aref queue (+ at slot)) (aref held slot)))
     (set held-count 0)))

(defkernelmacro enqueue (item &optional (test t))
  `(progn
     (set (aref held held-count) (int ,item))
     (incf held-count (if ,test 1 0))
     (when (= held-count 256)
       (flush-queue))))

(defkernelmacro enqueue-row (item length &optional (test t))
  `(enqueue ,item ,test))

;;; A vertex offers each neighbour a value, and `accept` runs for the offers that pass a test. No
;;; core can predict that test, so offers are sifted without a branch, and accepted in bulk.

(defkernelmacro with-offers ((v value type) accept &body body)
  `(with-shared-memory ((offered-to int 512) (offered ,type 512))
     (let ((offer-count (long 0)))
       (macrolet ((accept-offers ()
                    '(progn
                      (do-range (offer 0 offer-count)
                        (let ((,v (aref offered-to offer))
                              (,value (aref offered offer)))
                          ,accept))
                      (set offer-count 0))))
         ,@body
         (accept-offers)))))

(defkernelmacro offer-neighbours ((v entry u) (value form) test)
  `(let ((row-end (aref offsets (+ ,u 1))))
     (do-stride (batch (aref offsets ,u) row-end 256)
       (do-range (,entry batch (min row-end (+ batch 256)))
         (let* ((,v (aref indices ,entry))
                (,value ,form))
           (set (aref offered-to offer-count) ,v)
           (set (aref offered offer-count) ,value)
           (incf offer-count (long ,test))))
       (when (>= offer-count 256)
         (accept-offers)))))

(defkernelmacro offer-from-queue ((v u) (head count) offer test)
  `(do-teams (item ,count)
     (let ((,u (aref queue (+ ,head item))))
       (offer-neighbours (,v entry ,u) ,offer ,test))))

;;; Sums by key, which draining leaves empty again. A block has a slot for every key, negative while
;;; unused, so that adding needs no branch.

(defkernelmacro with-tally ((offset bound) &body body)
  `(let ((sums (pointer (aref table-sums (* block-idx-x table-stride))))
         (keys (pointer (aref table-keys (* block-idx-x table-stride))))
         (used (long 0)))
     ,@body))

(defkernelmacro tally (key amount)
  `(let* ((wanted ,key)
          (old (double-as-long (aref sums wanted)))
          (if-unused (shr old 63)))
     (set (aref sums wanted) (+ (long-as-double (logand old (lognot if-unused))) ,amount))
     (set (aref keys used) wanted)
     (decf used if-unused)))

;;; Keys come in the order in which they were first met.
(defkernelmacro drain-tally ((key sum) &body body)
  `(do-range (nth-key 0 used)
     (let* ((,key (aref keys nth-key))
            (,sum (aref sums ,key)))
       (set (aref sums ,key) -1.0d0)
       ,@body)))
