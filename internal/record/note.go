package record

// Note keeps what a run has done for good so far, so that the record says it
// however the run ends.
func (r *Record) Note(run Run, result Result) error {
	if !r.Holds(run) {
		return ErrNotActive
	}
	r.edit(run).absorb(result)
	return nil
}
