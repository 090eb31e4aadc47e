package wasmill

import (
	"math"
	"testing"
)

func TestNumbersOfTwoKindsCompareExactly(t *testing.T) {
	rising := []Number{
		Float(math.Inf(-1)), Int(math.MinInt64), Float(-0.5), Int(0), Float(1 << 53), Int(1<<53 + 1), Float(1<<53 + 2),
		Int(math.MaxInt64), Float(1 << 63),
	}
	for i, left := range rising {
		for j, right := range rising {
			if left.Greater(right) != (i > j) || left.Greater(Float(math.NaN())) || Float(math.NaN()).Greater(right) {
				t.Errorf("%v against %v is wrong", left, right)
			}
		}
	}
}

func TestTimeSaturates(t *testing.T) {
	if Timestamp(5).Add(-7) != -2 || (MaxTimestamp-1).Add(Hour) != MaxTimestamp || (MinTimestamp+1).Add(-2) != MinTimestamp {
		t.Error("Add is wrong")
	}
	if Timestamp(5).Sub(7) != -2 || Timestamp(0).Sub(MinTimestamp) != math.MaxInt64 || MinTimestamp.Sub(1) != math.MinInt64 {
		t.Error("Sub is wrong")
	}
}

func TestSpansAreSpelledAsInAJobFile(t *testing.T) {
	for text, want := range map[string]Span{"250ms": 250_000, "1.5s": 1_500_000, "1d 12h": 36 * Hour, "0us": 0, "10.0m": 10 * Minute} {
		if got, ok := parseSpan(text); !ok || got != want {
			t.Errorf("%q is %d, want %d", text, got, want)
		}
	}
	for _, text := range []string{"", "5", "h", "-1s", "0.5us", "1.2.3s", "1x", "1s5", "106751992d", "99999999999999999999d"} {
		if got, ok := parseSpan(text); ok {
			t.Errorf("%q was read as %d", text, got)
		}
	}
}

func TestDecimalsCarryAcrossWords(t *testing.T) {
	sum := Units(math.MaxInt64).Add(Units(math.MaxInt64)).Add(Units(3))
	if _, fits := sum.Int64(); fits || sum != (Decimal{1, 1}) || sum.Neg().Add(sum) != Units(0) || sum.Neg().Compare(Units(-1)) != -1 {
		t.Errorf("the sum is %v", sum)
	}
}

func TestFieldNamesBecomeSnakeCase(t *testing.T) {
	for name, want := range map[string]string{"LastSeen": "last_seen", "HTTPStatus": "http_status", "UserID": "user_id", "B2": "b2"} {
		if got := snakeCase(name); got != want {
			t.Errorf("%s is %s, want %s", name, got, want)
		}
	}
}
