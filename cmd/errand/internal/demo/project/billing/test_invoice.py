import unittest
from types import SimpleNamespace

from billing.invoice import total_cents


class TotalTest(unittest.TestCase):
    def test_tax_is_rounded(self):
        self.assertEqual(total_cents([SimpleNamespace(cents=999)], 0.1), 1099)
