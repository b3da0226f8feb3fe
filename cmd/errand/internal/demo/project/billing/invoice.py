from notify.mail import send_overdue_notice

GRACE_DAYS = 14


def total_cents(lines, tax_rate):
    net = sum(line.cents for line in lines)
    return net + int(net * tax_rate)


def chase(invoice):
    send_overdue_notice(invoice)
    if invoice.days_overdue > GRACE_DAYS:
        invoice.account.suspended = True
