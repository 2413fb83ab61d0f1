;;;; How work is shared on a GPU: an item goes to a thread, or to a warp as its team.

(defkernelmacro if-host (host-form form) form)
(defkernel-symbol-macro leader (= (logand thread-idx-x 31) 0))
(defkernel-symbol-macro team-size 32)
(defkernel-symbol-macro team-member (logand thread-idx-x 31))
(defkernel-symbol-macro warp-lane team-member)

(defkernelmacro do-items ((item count) &body body)
  `(do-stride (,item thread-number ,count thread-count)
     ,@body))

(defkernelmacro do-teams ((item count) &body body)
  `(do-stride (,item (shr thread-number 5) ,count (shr thread-count 5))
     ,@body))

;;; The members of a team share a range.
(defkernelmacro do-share ((index start end) &body body)
  `(do-stride (,index (+ ,start (logand thread-idx-x 31)) ,end 32)
     ,@body))

(defkernelmacro team-sum (value) `(warp-sum ,value))
(defkernelmacro from-leader (value) `(shfl ,value 0))
(defkernelmacro barrier () `(syncthreads))

(defkernelmacro fetch (atomic operator place value)
  `(,atomic (pointer ,place) ,value))

(defkernelmacro with-queue ((base) &body body)
  `(let ((queue-base (long ,base)))
     ,@body))

(defkernelmacro enqueue (item &optional (test t))
  `(when ,test
     (set (aref queue (+ queue-base (fetch-add queue-tail (long 1)))) (int ,item))))

;;; The lanes that arrive together take adjacent places, with one atomic.
(defkernelmacro enqueue-together (item)
  `(let* ((lanes (ballot t))
          (earlier (popc (logand lanes (- (shl (uint 1) team-member) (uint 1)))))
          (first-place (if (= earlier 0) (fetch-add queue-tail (long (popc lanes))) (long 0))))
     (set (aref queue (+ queue-base (shfl first-place (- (ffs lanes) 1)) earlier)) (int ,item))))

;;; A queue of rows has a place for each piece of a row. The first holds the item, and the others
;;; how far back that is, negated. launch.py has the length of a piece too.

(defkernel-symbol-macro piece-length 128)

(defkernelmacro enqueue-row (item length &optional (test t))
  `(when ,test
     (let ((further (/ (max (- (long ,length) 1) 0) piece-length)))
       (if (= further 0)
           (enqueue-together ,item)
           (let ((row-place (+ queue-base (fetch-add queue-tail (+ further 1)))))
             (set (aref queue row-place) (int ,item))
             (do-range (piece 1 (+ further 1))
               (set (aref queue (+ row-place piece)) (int (- piece)))))))))

;;; For each edge of the queued rows. A warp takes up to 32 pieces, and deals their edges to its
;;; lanes in turn, so that neither a hub nor a leaf leaves any idle. `vertex` is that of `item`.
(defkernelmacro share-queued-edges ((item u entry) (head count vertex) &body body)
  `(let* ((piece-count ,count)
          (warps (shr thread-count 5))
          (taken (min 32 (/ (+ piece-count warps -1) warps))))
     (do-stride (first-piece (* (shr thread-number 5) taken) piece-count (* warps taken))
       (let ((own-item 0)
             (own-start (long 0))
             (own-length 0))
         (when (and (< team-member taken) (< (+ first-piece team-member) piece-count))
           (let* ((own-place (+ ,head first-piece team-member))
                  (piece (max 0 (- (aref queue own-place))))
                  (,item (aref queue (- own-place piece)))
                  (,u ,vertex))
             (set own-item ,item)
             (set own-start (+ (aref offsets ,u) (* (long piece) piece-length)))
             (set own-length (int (min piece-length (- (aref offsets (+ ,u 1)) own-start))))))
         (let* ((own-end (warp-scan own-length))
                (own-shift (- own-start (- own-end own-length)))
                (edge-count (shfl own-end 31)))
           (do ((dealt 0 (+ dealt 32))) ((>= dealt edge-count))
             (let ((edge (+ dealt team-member))
                   (owner 0))
               ,@(mapcar (lambda (step)
                           `(let ((end (shfl own-end (+ owner ,(- step 1)))))
                              (incf owner (if (<= end edge) ,step 0))))
                         '(16 8 4 2 1))
               (let ((,item (shfl own-item owner))
                     (,entry (+ (shfl own-shift owner) edge)))
                 (when (< edge edge-count)
                   (let ((,u ,vertex))
                     ,@body))))))))))

;;; A vertex offers each neighbour a value, and `accept` runs for the offers that pass a test.

(defkernelmacro with-offers ((v value type) accept &body body)
  `(macrolet ((accept-offer (to offered)
                (list 'let (list (list ',v to) (list ',value offered)) ',accept)))
     ,@body))

(defkernelmacro offer-neighbours ((v entry u) (value form) test)
  `(share-neighbours (,v ,entry ,u)
     (let ((,value ,form))
       (when ,test
         (accept-offer ,v ,value)))))

(defkernelmacro offer-from-queue ((v u) (head count) (value form) test)
  `(share-queued-edges (item ,u entry) (,head ,count item)
     (let* ((,v (aref indices entry))
            (,value ,form))
       (when ,test
         (accept-offer ,v ,value)))))

;;; Sums by key, which draining leaves empty again. An item has a hash table of twice `bound` slots,
;;; at twice its `offset`.

(defkernelmacro with-tally ((offset bound) &body body)
  `(let ((table (* 2 ,offset))
         (table-size (uint (* 2 ,bound)))
         (used (long 0)))
     ,@body))

(defkernelmacro tally (key amount)
  `(let* ((wanted ,key)
          (slot (mul-hi (* (uint wanted) (uint #x9E3779B1)) table-size))
          (found (aref table-keys (+ table slot))))
     (while (and (/= found wanted) (>= found 0))
       (set slot (if (= slot (uint 0)) (- table-size (uint 1)) (- slot (uint 1))))
       (set found (aref table-keys (+ table slot))))
     (if (= found wanted)
         (incf (aref table-sums (+ table slot)) ,amount)
         (progn
           (set (aref table-keys (+ table slot)) wanted)
           (set (aref table-sums (+ table slot)) ,amount)
           (set (aref table-slots (+ (shr table 1) used)) slot)
           (incf used)))))

;;; Keys come in the order in which they were first met.
(defkernelmacro drain-tally ((key sum) &body body)
  `(do-range (nth-key 0 used)
     (let* ((slot (+ table (aref table-slots (+ (shr table 1) nth-key))))
            (,key (aref table-keys slot))
            (,sum (aref table-sums slot)))
       (set (aref table-keys slot) -1)
       ,@body)))
