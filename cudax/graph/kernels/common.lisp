;;;; What all the graph kernels share. host.lisp or gpu.lisp says how threads divide the work.
;;;; A graph is the parameters `offsets` and `indices`, and perhaps `weights` and `weighted`.

(defkernel-symbol-macro thread-number (+ (* (long block-idx-x) block-dim-x) thread-idx-x))
(defkernel-symbol-macro thread-count (* (long grid-dim-x) block-dim-x))
(defkernel-symbol-macro infinite-bits (long #x7FF0000000000000))

(defkernelmacro do-stride ((index start end step) &body body)
  (with-gensyms (stop)
    `(let ((,stop (long ,end)))
       (do ((,index (long ,start) (+ ,index ,step))) ((>= ,index ,stop))
         ,@body))))

(defkernelmacro do-range ((index start end) &body body)
  `(do-stride (,index ,start ,end 1) ,@body))

(defkernelmacro degree (v)
  `(- (aref offsets (+ ,v 1)) (aref offsets ,v)))

(defkernelmacro weight (entry)
  `(if weighted (aref weights ,entry) 1.0d0))

(defkernelmacro do-neighbours ((u entry v) &body body)
  `(do-range (,entry (aref offsets ,v) (aref offsets (+ ,v 1)))
     (let ((,u (aref indices ,entry)))
       ,@body)))

(defkernelmacro share-neighbours ((u entry v) &body body)
  `(do-share (,entry (aref offsets ,v) (aref offsets (+ ,v 1)))
     (let ((,u (aref indices ,entry)))
       ,@body)))

;;; Atomic updates that give the old value.
(defkernelmacro fetch-add (place value) `(fetch atomic-add + ,place ,value))
(defkernelmacro fetch-min (place value) `(fetch atomic-min min ,place ,value))
(defkernelmacro fetch-max (place value) `(fetch atomic-max max ,place ,value))

(defkernelmacro contribute (place value)
  `(when (/= ,value 0)
     (fetch-add ,place ,value)))

;;; Rounds. The words of the parameter `state` are those of `State` in launch.py.

(defkernel-symbol-macro round-size (aref state 0))
(defkernel-symbol-macro round-work (aref state 1))
(defkernel-symbol-macro round-number (aref state 2))
(defkernel-symbol-macro work-limit (aref state 3))
(defkernel-symbol-macro queue-head (aref state 4))
(defkernel-symbol-macro queue-tail (aref state 5))
(defkernel-symbol-macro work-found (aref state 6))
(defkernelmacro own-word (number) `(aref state ,(+ 7 number)))

;;; One block plans round after round and runs them itself, until one is empty or is worth a whole
;;; grid. A larger grid runs the one round that was planned. So a thin graph costs few launches.
;;; After an empty round both do nothing, so the host can queue launches without looking.
(defkernelmacro in-rounds (plan &body body)
  `(while t
     (when (= grid-dim-x 1)
       (barrier)
       (when (and (= thread-idx-x 0) (or (= round-number 0) (> round-size 0)))
         (incf round-number)
         ,plan)
       (barrier))
     (when (or (= round-size 0) (and (= grid-dim-x 1) (> round-work work-limit)))
       (break))
     ,@body
     (when (> grid-dim-x 1)
       (break))))

;;; For a kernel that repeats a pass of `count` rounds: starts them again, unless the last pass added
;;; no more than the share `settled` of the gain so far, or was the last of `most-passes`.
(defkernel-symbol-macro passes-done (own-word 0))
(defkernel-symbol-macro pass-gain (own-word 1))
(defkernel-symbol-macro total-gain (own-word 2))

(defkernelmacro plan-pass (count)
  `(when (> round-number ,count)
     (incf passes-done)
     (incf total-gain pass-gain)
     (when (and (< passes-done most-passes) (> (double pass-gain) (* settled (double total-gain))))
       (set round-number 1))
     (set pass-gain 0)))

;;; The next round takes what the last one appended to the queue.
(defkernelmacro advance-queue ()
  `(progn
     (incf queue-head round-size)
     (set round-size (- queue-tail queue-head))
     (set round-work (+ round-size work-found))
     (set work-found 0)))

;;; Intersections of sorted rows

;;; The first place from `start` whose index is at least `wanted`, found in doubling steps.
(defkernel gallop (long ((indices int*) (start long) (end long) (wanted int)))
  (let ((low start)
        (high start)
        (step (long 1)))
    (while (and (< high end) (< (aref indices high) wanted))
      (set low (+ high 1))
      (set high (min end (+ high step)))
      (set step (* step 2)))
    (while (< low high)
      (let ((middle (shr (+ low high) 1)))
        (if (< (aref indices middle) wanted)
            (set low (+ middle 1))
            (set high middle))))
    (return low)))

;;; Where row `u` has `v`, or would have it.
(defkernelmacro entry-of (u v)
  `(gallop indices (aref offsets ,u) (aref offsets (+ ,u 1)) (int ,v)))

;;; For each common neighbour `w`, with its entries in the rows of `u` and of `v`.
(defkernelmacro do-common ((w in-u in-v u v) &body body)
  `(let* ((swapped (> (degree ,u) (degree ,v)))
          (shorter (if swapped ,v ,u))
          (longer (if swapped ,u ,v))
          (place (aref offsets longer))
          (end (aref offsets (+ longer 1))))
     (do-neighbours (,w entry shorter)
       (set place (gallop indices place end ,w))
       (when (= place end)
         (break))
       (when (= (aref indices place) ,w)
         (let ((,in-u (if swapped place entry))
               (,in-v (if swapped entry place)))
           ,@body)))))
