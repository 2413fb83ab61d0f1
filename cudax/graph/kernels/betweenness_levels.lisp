;;;; Brandes's betweenness for a GPU: many sources advance together, a level in each round, and all
;;;; threads share the edges of that level. An item is a source's slot times n, plus a vertex.
;;;; Distances are kept as paths.lisp keeps its keys, or as hops where there are no weights.

(defkernel-symbol-macro unreached (shl (ulong infinite-bits) 1))
(defkernel-symbol-macro deepest (own-word 0))
(defkernel-symbol-macro returning (own-word 1))

(defkernelmacro distance (item) `(long-as-double (long (shr (aref keys ,item) 1))))

(defkernelmacro on-shortest-path (from to entry)
  `(if weighted
       (= (+ (distance ,from) (aref weights ,entry)) (distance ,to))
       (= (+ (aref keys ,from) (ulong 1)) (aref keys ,to))))

(defkernel take-distances (void ((n int) (slot int) (found ulong*) (keys ulong*)))
  (do-items (v n)
    (set (aref keys (+ (* (long slot) n) v)) (aref found v))))

;;; How many arcs of shortest paths enter each item. One too short to change a distance could close
;;; a cycle, and is reported.
(defkernel count-arcs (void ((n int) (offsets long*) (indices int*) (weights double*)
                             (weighted bool) (count int) (keys ulong*) (waiting int*)
                             (absorbed int*)))
  (do-teams (item (* (long count) n))
    (let ((u (rem item n)))
      (when (/= (aref keys item) unreached)
        (share-neighbours (v entry u)
          (let ((next (+ (- item u) v)))
            (when (and (/= v u) (on-shortest-path item next entry))
              (when (or (= (aref keys item) (aref keys next)) (= (aref keys next) unreached))
                (fetch-max (aref absorbed 0) 1))
              (fetch-add (aref waiting next) 1))))))))

;;; With weights, an item joins the queue when the last of its arcs has brought its paths.
(defkernelmacro go-forward ()
  `(if weighted
       (when (and (/= v u) (on-shortest-path item next entry))
         (fetch-add (aref paths next) (aref paths item))
         (when (= (fetch-add (aref waiting next) -1) 1)
           (visit next v)))
       (let ((known (aref keys next)))
         (when (>= known level)
           (fetch-add (aref paths next) (aref paths item)))
         (when (and (> known level) (= (fetch-min (aref keys next) level) unreached))
           (visit next v)))))

(defkernelmacro visit (item vertex)
  `(progn
     (incf found (degree ,vertex))
     (enqueue-row ,item (degree ,vertex))))

;;; `ends` and `works` remember each level, for the way back.
(defkernel sweep (void ((state long*) (n int) (offsets long*) (indices int*) (weights double*)
                        (weighted bool) (count int) (sources int*) (queue int*) (ends long*)
                        (works long*) (keys ulong*) (waiting int*) (paths double*)
                        (dependencies double*) (by-edges bool) (flows double*)))
  ;; In a round, a key changes only from unreached to the round's level, and either will do.
  (declare (allow-races keys))
  (in-rounds
      (progn
        (when (= round-number 1)
          (set round-size (long count))
          (set round-work (long count)))
        (when (= round-number 2)
          (set round-size 0))
        (when (and (> round-number 1) (= returning 0))
          (advance-queue)
          (if (> round-size 0)
              (progn
                (incf deepest)
                (set (aref ends deepest) queue-tail)
                (set (aref works deepest) round-work))
              (set returning 1)))
        (when (= returning 1)  ; the deepest level passes nothing back, and no source is between
          (decf deepest)
          (set round-size 0)
          (when (> deepest (if by-edges 0 1))
            (set queue-head (aref ends (- deepest 1)))
            (set round-size (- (aref ends deepest) queue-head))
            (set round-work (aref works deepest)))))
    (let ((level (ulong (- round-number 1)))
          (is-returning (= returning 1))
          (head queue-head)
          (found (long 0)))
      (with-queue (0)
        (if (= round-number 1)
            (do-items (slot count)
              (let ((item (+ (* slot n) (aref sources slot))))
                (set (aref keys item) (ulong 0))
                (set (aref paths item) 1.0d0)
                (visit item (aref sources slot))))
            (share-queued-edges (item u entry) (head round-size (rem item n))
              (let* ((v (aref indices entry))
                     (next (+ (- item u) v)))
                (cond ((not is-returning)
                       (go-forward))
                      ((and (/= v u) (on-shortest-path item next entry))
                       (let ((flow (* (/ (aref paths item) (aref paths next))
                                      (+ 1.0d0 (aref dependencies next)))))
                         (fetch-add (aref dependencies item) flow)
                         (when by-edges
                           (fetch-add (aref flows entry) flow)))))))))
      (contribute work-found found))))

;;; Adds the batch to the scores, and leaves its arrays as the next one needs them. A count of paths
;;; that overflowed makes a NaN.
(defkernel collect (void ((n int) (count int) (sources int*) (endpoints bool) (keys ulong*)
                          (paths double*) (dependencies double*) (scores double*)))
  (do-teams (group (shr (+ (long n) 31) 5))
    (let ((v (+ (* 32 group) team-member))
          (score 0.0d0))
      (dotimes (slot count)
        (let ((item (+ (* (long slot) n) v))
              (reached 0))
          (when (< v n)
            (when (/= (aref keys item) unreached)
              (set reached (if (= v (aref sources slot)) 0 1))
              (incf score (+ (aref dependencies item) (* 0.0d0 (aref paths item))))
              (set (aref keys item) unreached)
              (set (aref paths item) 0.0d0)
              (set (aref dependencies item) 0.0d0)))
          (when endpoints
            (incf score (double reached))
            (set reached (team-sum reached))
            (when leader
              (contribute (aref scores (aref sources slot)) (double reached))))))
      (when (and (< v n) (/= score 0.0d0))
        (fetch-add (aref scores v) score)))))
