;;;; Label propagation.

;;; For one thread: each vertex in turn takes the lowest colour that no neighbour has.
(defkernel colour (void ((n int) (offsets long*) (indices int*) (order int*)
                         (last-barred int*) (colours int*)))
  (dotimes (turn n)
    (let ((v (aref order turn))
          (lowest 0))
      (do-neighbours (u entry v)
        (set (aref last-barred (+ (aref colours u) 1)) v))
      (while (= (aref last-barred (+ lowest 1)) v)
        (incf lowest))
      (set (aref colours v) lowest))))

;;; In a round, a run of `order` takes its neighbours' commonest labels. Of labels that tie, a `loyal`
;;; vertex takes its own and then the highest. Otherwise the lowest wins, and passes read and write
;;; the two halves of `labels` by turns.
(defkernel adopt (void ((state long*) (most-passes long) (settled double) (n long) (run-count long)
                        (order int*) (starts long*) (works long*) (offsets long*) (indices int*)
                        (weights double*) (weighted bool) (loyal bool) (labels int*)
                        (table-keys int*) (table-sums double*) (table-slots uint*)
                        (table-stride long)))
  (in-rounds
      (progn
        (plan-pass run-count)
        (set round-size 0)
        (when (<= round-number run-count)
          (set queue-head (aref starts (- round-number 1)))
          (set round-size (- (aref starts round-number) queue-head))
          (set round-work (aref works (- round-number 1)))))
    (let* ((head queue-head)
           (old (if loyal (long 0) (* n (logand passes-done 1))))
           (new (if loyal old (- n old)))
           (changed (long 0)))
      (do-items (item round-size)
        (let* ((v (aref order (+ head item)))
               (own (aref labels (+ old v)))
               (best own)
               (most 0.0d0))
          (with-tally ((aref offsets v) (degree v))
            (do-neighbours (u entry v)
              (tally (aref labels (+ old u)) (weight entry)))
            (drain-tally (label votes)
              (when (or (> votes most)
                        (and (= votes most)
                             (if loyal
                                 (and (/= best own) (or (= label own) (> label best)))
                                 (< label best))))
                (set best label)
                (set most votes))))
          (set (aref labels (+ new v)) best)
          (when (/= best own)
            (incf changed))))
      (contribute pass-gain changed))))
