def send_overdue_notice(invoice):
    invoice.account.mail(
        subject="Your invoice is overdue",
        body=f"Please pay ${invoice.cents}.",
    )
