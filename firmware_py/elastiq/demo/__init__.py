"""A drawing through the whole service on emulated boards, judged from their registers."""
