;;;; Brandes's betweenness for a GPU: `count` sources advance together, a level at a time. An item is
;;;; a vertex times `count`, plus a source's slot, so that lanes with one vertex read adjacent values.
;;;; Each item adds up its neighbours' values in the order of its row, so results repeat exactly.
;;;; With weights, `keys` holds distances as in paths.lisp, and an item's level is that of its longest
;;;; chain of arcs on shortest paths.

(defkernel-symbol-macro unreached (shl (ulong infinite-bits) 1))

(defkernelmacro item-of (v) `(+ (* (int ,v) count) slot))
(defkernelmacro distance (item) `(long-as-double (long (shr (aref keys ,item) 1))))

(defkernelmacro is-tight (from to weight)
  `(and (/= ,from ,to) (= (+ (distance ,from) ,weight) (distance ,to))))

(defkernel take-distances (void ((n int) (count int) (slot int) (found ulong*) (keys ulong*)))
  (do-items (v n)
    (set (aref keys (item-of v)) (aref found v))))

;;; How many arcs of shortest paths enter each item. One too short to change a distance could close
;;; a cycle, and is reported.
(defkernel count-arcs (void ((n int) (offsets long*) (indices int*) (weights double*) (count int)
                             (keys ulong*) (waiting int*) (absorbed int*)))
  (do-teams (item (* count n))
    (let ((slot (rem (int item) count)))
      (when (/= (aref keys item) unreached)
        (share-neighbours (v entry (/ (int item) count))
          (let ((next (item-of v)))
            (when (is-tight item next (aref weights entry))
              (when (or (= (aref keys item) (aref keys next)) (= (aref keys next) unreached))
                (fetch-max (aref absorbed 0) 1))
              (fetch-add (aref waiting next) 1))))))))

;;; A thread takes a task, which is a part times `count`, plus a slot. The parts below n are whole
;;; vertices. A hub has further parts instead, from `firsts[v]`, each with an equal piece of its row.
;;; `hubs` says whose they are. Their sums wait in `partials` for a round that joins them.

(defkernelmacro is-hub (v)
  `(> (max (degree ,v) (- (aref in-offsets (+ ,v 1)) (aref in-offsets ,v))) longest))

(defkernelmacro do-piece ((next entry starts ends) &body body)
  `(let ((start (aref ,starts v))
         (stop (aref ,starts (+ v 1))))
     (when is-piece
       (let ((share (/ (+ (- stop start) pieces -1) pieces)))
         (incf start (* rank share))
         (set stop (min stop (+ start share)))))
     (do-range (,entry start stop)
       (let ((,next (item-of (aref ,ends ,entry))))
         ,@body))))

(defkernelmacro visit (vertex append)
  `(let* ((reached ,vertex)
          (from reached)
          (to (+ reached 1)))
     (incf found (degree reached))
     (when (is-hub reached)
       (set from (aref firsts reached))
       (set to (aref firsts (+ reached 1))))
     (do-range (own-part from to)
       (,append (item-of own-part)))))

;;; A mark says that an item has its paths, and later its credit: what each path to it passes back.
;;; Odd and even levels keep their marks apart, so a round never reads those that it writes. Without
;;; weights, a neighbour that has the wanted mark can only be of the adjacent level.

(defkernel-symbol-macro counted (uint8 1))
(defkernel-symbol-macro credited (uint8 2))
(defkernelmacro mark (item level) `(aref marks (+ ,item (* (logand ,level 1) (long n) count))))
(defkernelmacro last-mark (item) `(max (mark ,item 0) (mark ,item 1)))

;;; With weights, an item joins the queue when the last of its arcs has been followed. Without, the
;;; first to set its level enqueues it. An item that pulled has a mark, but perhaps no level.
(defkernelmacro push-piece ()
  `(do-piece (next entry offsets indices)
     (when (if weighted
               (and (is-tight item next (aref weights entry))
                    (= (fetch-add (aref waiting next) -1) 1))
               (and (= (mark next (- level 1)) 0)
                    (= (aref levels next) 0)
                    (= (mark next level) 0)
                    (= (atomic-cas (pointer (aref levels next)) 0 (+ level 1)) 0)))
       (visit (aref indices entry) enqueue))))

(defkernelmacro sum-piece ()
  `(cond ((not is-returning)
          (do-piece (last entry in-offsets in-indices)
            (when (if weighted
                      (is-tight last item (aref in-weights entry))
                      (= (mark last (- level 1)) counted))
              (incf sum (aref paths last)))))
         ((not is-deepest)
          (do-piece (next entry offsets indices)
            (when (if weighted
                      (is-tight item next (aref weights entry))
                      (= (mark next (+ level 1)) credited))
              (incf sum (aref credits next)))))))

;;; Unless the edges need them, an item's paths give way to its share of the score.
(defkernelmacro keep-sum ()
  `(cond (is-returning
          (let ((ways (aref paths item)))
            (set (aref credits item) (+ sum (/ 1.0d0 ways)))
            (set (mark item level) credited)
            (unless by-edges
              (set (aref paths item) (* sum ways)))))
         ((> sum 0)
          (set (aref paths item) sum)
          (set (mark item level) counted)
          (when is-pulling
            (when by-edges
              (set (aref levels item) level))
            (visit v enqueue-together)))))

(defkernelmacro run-task (task)
  `(let* ((part (/ ,task count))
          (slot (- ,task (* part count)))
          (is-piece (>= part n))
          (v (if is-piece (aref hubs (- part n)) part))
          (item (item-of v))
          (rank (if is-piece (- part (aref firsts v)) 0))
          (pieces (if is-piece (- (aref firsts (+ v 1)) (aref firsts v)) 1))
          (sum 0.0d0))
     (when (and (or (not is-joining) (and is-piece (= rank 0)))
                (or (not is-pulling) (and (= (last-mark item) 0) (or is-piece (not (is-hub v))))))
       (cond (is-joining
              (do-range (other part (+ part pieces))
                (incf sum (aref partials (item-of (- other n))))))
             (is-summing
              (sum-piece)))
       (cond ((and is-summing is-piece (not is-joining))
              (set (aref partials (item-of (- part n))) sum)
              (set has-partials t))
             (is-summing
              (keep-sum)))
       (when (and is-pushing (not is-joining))
         (push-piece)))))

;;; A small level counts its paths and pushes to the next in one round. After a large one, as in BFS,
;;; every unreached item pulls instead, which finds the next level and counts its paths at once.

(defkernel-symbol-macro unexplored (own-word 0))
(defkernel-symbol-macro current-level (own-word 1))
(defkernel-symbol-macro deepest (own-word 2))
(defkernel-symbol-macro summing (own-word 3))
(defkernel-symbol-macro pushing (own-word 4))
(defkernel-symbol-macro pulling (own-word 5))
(defkernel-symbol-macro joining (own-word 6))
(defkernel-symbol-macro unjoined (own-word 7))

(defkernelmacro take-level ()
  `(progn
     (set queue-head (aref ends (- current-level 1)))
     (set round-size (- (aref ends current-level) queue-head))
     (set round-work (aref works current-level))))

(defkernelmacro plan-forward ()
  `(let ((is-counted (= pushing 0))
         (tasks (* (long (aref firsts n)) count)))
     (when (or (= round-number 2) (> (+ pushing pulling) 0))
       (incf current-level pushing)
       (set (aref ends current-level) queue-tail)
       (set (aref works current-level) (+ (- queue-tail (aref ends (- current-level 1))) work-found))
       (decf unexplored work-found)
       (set work-found 0))
     (take-level)
     (let ((is-large (and (not weighted) (> (* 14 round-work) (+ unexplored tasks)))))
       (set pushing (if is-large 0 1))
       (set pulling (if (and is-large is-counted) 1 0))
       (set summing (if (and is-counted (not is-large)) 0 1)))
     (cond ((= round-size 0)
            (set deepest (- current-level 1))
            (set pushing 0)
            (set summing 1))
           ((= pulling 1)
            (incf current-level)
            (set queue-head 0)
            (set round-size tasks)
            (set round-work (+ unexplored tasks))))))

(defkernelmacro plan-round ()
  `(progn
     (set joining unjoined)
     (set unjoined 0)
     (cond ((= round-number 1)
            (set (aref ends 0) 0)
            (set current-level 1)
            (set round-size (long count)))
           ((= joining 1)
            (when (= pulling 1)
              (set queue-head (* (long n) count))
              (decf round-size queue-head))
            (set round-work round-size))
           (t
            (when (= deepest 0)
              (plan-forward))
            (when (> deepest 0)
              (decf current-level)
              (take-level)
              (when (= current-level 1)  ; no source is between
                (set round-size 0)))))))

;;; The sources are level 1. `ends` and `works` remember each level, for the way back.
(defkernel sweep (void ((state long*) (n int) (offsets long*) (indices int*) (weights double*)
                        (weighted bool) (in-offsets long*) (in-indices int*) (in-weights double*)
                        (longest int) (firsts int*) (hubs int*) (count int) (sources int*)
                        (by-edges bool) (keys ulong*) (levels int*) (marks uint8*) (paths double*)
                        (credits double*) (waiting int*) (partials double*) (queue int*)
                        (ends long*) (works long*)))
  ;; A level changes only from 0, and a plain read only decides whether to try an atomic.
  (declare (allow-races levels))
  (in-rounds (plan-round)
    (let ((level (int current-level))
          (is-summing (= summing 1))
          (is-pushing (= pushing 1))
          (is-pulling (= pulling 1))
          (is-joining (= joining 1))
          (is-returning (> deepest 0))
          (is-deepest (= current-level deepest))
          (head queue-head)
          (has-partials nil)
          (found (long 0)))
      (with-queue (0)
        (if (= round-number 1)
            (do-items (place count)
              (let* ((slot (int place))
                     (item (item-of (aref sources slot))))
                (unless weighted
                  (set (aref levels item) level))
                (set (aref paths item) 1.0d0)
                (set (mark item level) counted)
                (visit (aref sources slot) enqueue)))
            (do-items (place round-size)
              (let ((task (if is-pulling (int (+ head place)) (aref queue (+ head place)))))
                (run-task task)))))
      (set found (team-sum found))
      (when (and (warp-any has-partials) leader)
        (set unjoined 1))
      (when leader
        (contribute work-found found)))))

;;; Adds the batch to the scores, and to the number of paths that start or end at each vertex. A count
;;; of paths that overflowed makes a NaN.
(defkernel collect (void ((n int) (count int) (sources int*) (by-edges bool) (marks uint8*)
                          (paths double*) (scores double*) (endpoints bool) (pairs long*)))
  (do-teams (group (shr (+ (long n) 31) 5))
    (let ((v (+ (* 32 group) team-member))
          (score 0.0d0)
          (arrivals (long 0)))
      (dotimes (slot count)
        (let ((is-reached (and (< v n) (= (last-mark (item-of v)) credited))))
          (when is-reached
            (incf score (* (if by-edges 0.0d0 1.0d0) (aref paths (item-of v))))
            (incf arrivals))
          (when endpoints
            (let ((departures (long (popc (ballot is-reached)))))
              (when leader
                (contribute (aref pairs (aref sources slot)) departures))))))
      (when (< v n)
        (incf (aref scores v) score)
        (when endpoints
          (contribute (aref pairs v) arrivals))))))

(defkernel collect-flows (void ((n int) (offsets long*) (indices int*) (weights double*)
                                (weighted bool) (count int) (keys ulong*) (levels int*)
                                (marks uint8*) (paths double*) (credits double*) (flows double*)))
  (do-items (entry (aref offsets n))
    (let ((u 0)
          (flow 0.0d0))
      (do ((above n)) ((= (+ u 1) above))
        (let ((middle (+ u (shr (- above u) 1))))
          (if (<= (aref offsets middle) entry)
              (set u middle)
              (set above middle))))
      (dotimes (slot count)
        (let ((item (item-of u))
              (next (item-of (aref indices entry))))
          (when (and (> (last-mark item) 0)
                     (if weighted
                         (is-tight item next (aref weights entry))
                         (= (+ (aref levels item) 1) (aref levels next))))
            (incf flow (* (aref paths item) (aref credits next))))))
      (incf (aref flows entry) flow))))
