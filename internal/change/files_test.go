package change

import "testing"

func TestWeakensTests(t *testing.T) {
	for _, c := range []struct {
		path, diff string
		want       bool
	}{
		{"a_test.go", "-\tt.Errorf(\"wrong\")\n", true},
		{"a_test.go", "+\tt.Skip(\"flaky\")\n", true},
		{"tests/test_a.py", "-    assert total == 3\n+    # assert total == 3\n", true},
		{"a.spec.ts", "-it(\"adds\", () => {\n+it.skip(\"adds\", () => {\n", true},
		{"src/test/java/ATest.java", "+  @Disabled\n", true},
		{"tests/test_a.py", "-    assert total == 3\n+    assert total == 4\n", false},
		{"a_test.go", "+func TestMore(t *testing.T) {\n-\tt.Skip()\n", false},
		{"contest.py", "-    assert total == 3\n", false},
	} {
		if got := WeakensTests(c.path, []byte(c.diff)); got != c.want {
			t.Errorf("%s %q: got %t", c.path, c.diff, got)
		}
	}
}
