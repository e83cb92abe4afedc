package autopilot

import (
	"strings"
	"time"

	"github.com/graphkeep/graphkeep/internal/fault"
)

const day = 24 * time.Hour

// window is the part of each day in which runs may start. The zero window is always open.
type window struct {
	// from and to are times of day, by the clock on the wall.
	from, to time.Duration
	zone     *time.Location
}

func parseWindow(text string) (window, error) {
	if text == "" {
		return window{}, nil
	}
	span, zoneName, _ := strings.Cut(text, " ")
	start, end, _ := strings.Cut(span, "-")
	from, fromErr := time.Parse("15:04", start)
	to, toErr := time.Parse("15:04", end)
	if fromErr != nil || toErr != nil || from.Equal(to) {
		return window{}, fault.Invalid(`window must be two different times of day, as in "22:00-06:00" ` +
			`or "22:00-06:00 Europe/Paris"`)
	}
	zone, err := time.LoadLocation(zoneName)
	// Each worker would have its own local time.
	if err != nil || zone == time.Local {
		return window{}, fault.Invalid("window has %.64q, which is no time zone such as Europe/Paris", zoneName)
	}
	return window{timeOfDay(from), timeOfDay(to), zone}, nil
}

func timeOfDay(t time.Time) time.Duration {
	hour, minute, second := t.Clock()
	return time.Duration(hour)*time.Hour + time.Duration(minute)*time.Minute + time.Duration(second)*time.Second
}

// left is how long the window stays open, and 0 if it is closed.
func (w window) left(now time.Time) time.Duration {
	if w.zone == nil {
		return day
	}
	length, since := (w.to-w.from+day)%day, (timeOfDay(now.In(w.zone))-w.from+day)%day
	return max(length-since, 0)
}

// opensIn is how long until the window next opens.
func (w window) opensIn(now time.Time) time.Duration {
	return (w.from - timeOfDay(now.In(w.zone)) + day) % day
}
