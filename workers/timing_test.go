package workers

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
)

func TestEditedTimesAreWordedAsCron(t *testing.T) {
	cron, every := timingOf(&client.ScheduleSpec{
		TimeZoneName: "Europe/Paris",
		Intervals:    []client.ScheduleIntervalSpec{{Every: time.Hour}},
		Calendars: []client.ScheduleCalendarSpec{{
			Minute: []client.ScheduleRange{{End: 59, Step: 15}}, Hour: []client.ScheduleRange{{Start: 2}, {Start: 14}},
			DayOfMonth: []client.ScheduleRange{{Start: 1, End: 31}}, Month: []client.ScheduleRange{{Start: 1, End: 12}},
			DayOfWeek: []client.ScheduleRange{{Start: 1, End: 5}},
		}},
	})
	require.Equal(t, "CRON_TZ=Europe/Paris */15 2,14 * * 1-5; @every 1h0m0s", cron)
	require.Nil(t, every)
}
